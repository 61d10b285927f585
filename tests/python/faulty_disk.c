// Preloaded into `tensorgraft`, it makes the file system a worse one. It costs a tenth of what strace does, and can
// report a step as failed that took place.
//
//   DISK_KIND    `nfs`: as NFS 3 with locks that end at the host. `no links`: as FAT.
//   DISK_FAULT   `kill`, `stall` or `error` at a change, `errors` from one on, `lost reply` at a rename, or
//                `listing`, which fails one
//   DISK_STEP    at which of those, from 1; DISK_CALL counts only the calls of that name
//   DISK_DELAYS  the seed of short waits before each step

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static bool is(const char *variable, const char *value)
{
    return getenv(variable) && strcmp(getenv(variable), value) == 0;
}

static int fail(int cause)
{
    errno = cause;
    return -1;
}

static bool isDue(const char *fault, const char *call)
{
    static atomic_int steps;
    if (!is("DISK_FAULT", fault) || (getenv("DISK_CALL") && !is("DISK_CALL", call)))
        return false;
    const int past = ++steps - atoi(getenv("DISK_STEP"));
    if (past < 0 || (past > 0 && !is("DISK_FAULT", "errors")))
        return false;
    fprintf(stderr, "fault in %s\n", call);
    return true;
}

static void delay(void)
{
    static _Thread_local unsigned seed;
    if (!getenv("DISK_DELAYS"))
        return;
    seed += atoi(getenv("DISK_DELAYS"));
    if (rand_r(&seed) % 8 == 0)
        usleep(rand_r(&seed) % 4000);
}

static bool changeFails(const char *call)
{
    delay();
    if (isDue("kill", call))
        raise(SIGKILL);
    if (isDue("stall", call))
        sleep(4);
    return isDue("error", call) || isDue("errors", call);
}

#define CHANGE(name, ...) (changeFails(#name) ? fail(EIO) : REAL(name)(__VA_ARGS__))

int mkdir(const char *path, mode_t mode) { return CHANGE(mkdir, path, mode); }
int rmdir(const char *path) { return CHANGE(rmdir, path); }
int unlink(const char *path) { return CHANGE(unlink, path); }
int unlinkat(int at, const char *path, int flags) { return CHANGE(unlinkat, at, path, flags); }
int chmod(const char *path, mode_t mode) { return CHANGE(chmod, path, mode); }
int symlink(const char *target, const char *path) { return CHANGE(symlink, target, path); }
int rename(const char *from, const char *to) { return CHANGE(rename, from, to); }
ssize_t pwrite(int file, const void *bytes, size_t size, off_t at) { return CHANGE(pwrite, file, bytes, size, at); }

char *mkdtemp(char *pattern)
{
    if (!changeFails("mkdtemp"))
        return REAL(mkdtemp)(pattern);
    errno = EIO;
    return NULL;
}

// No test here loses power, so a flush only has to be able to fail.
int fsync(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 && S_ISREG(status.st_mode) && isDue("error", "fsync") ? fail(EIO) : 0;
}

int linkat(int fromAt, const char *from, int toAt, const char *to, int flags)
{
    return is("DISK_KIND", "no links") ? fail(EPERM) : CHANGE(linkat, fromAt, from, toAt, to, flags);
}

int renameat(int fromAt, const char *from, int toAt, const char *to)
{
    const int result = CHANGE(renameat, fromAt, from, toAt, to);
    // The client asks again, and by then the name is gone.
    return result == 0 && isDue("lost reply", "renameat") ? fail(ENOENT) : result;
}

int renameat2(int fromAt, const char *from, int toAt, const char *to, unsigned flags)
{
    return flags != 0 && is("DISK_KIND", "nfs") ? fail(EINVAL) : CHANGE(renameat2, fromAt, from, toAt, to, flags);
}

int setxattr(const char *path, const char *name, const void *value, size_t size, int flags)
{
    return is("DISK_KIND", "nfs") ? fail(EOPNOTSUPP) : CHANGE(setxattr, path, name, value, size, flags);
}

int flock(int file, int operation) { return is("DISK_KIND", "nfs") ? 0 : REAL(flock)(file, operation); }

DIR *fdopendir(int folder)
{
    delay();
    if (!isDue("listing", "fdopendir"))
        return REAL(fdopendir)(folder);
    errno = EIO;
    return NULL;
}
