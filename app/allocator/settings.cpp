#include <jemalloc/jemalloc.h>

// Each arena holds partly used huge pages of its own, so there are few.
[[gnu::visibility("default")]] const char *malloc_conf = "thp:always,narenas:4";
