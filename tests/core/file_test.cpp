#include "core/io/file.h"
#include "core/io/page_buffer.h"
#include "core/io/page_cache.h"
#include "core/io/paged_copy.h"
#include "tests/support/check.h"

#include <QTemporaryDir>

#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <random>
#include <sys/mman.h>
#include <unistd.h>

using namespace tensorgraft;

class FileTest : public QObject {
    Q_OBJECT

    QTemporaryDir m_folder;
    std::string m_path = m_folder.filePath("noise").toStdString();
    std::string m_noise = std::string(100'000, '\0');

private slots:
    void init()
    {
        std::ranges::generate(m_noise, std::minstd_rand(1));
        std::ofstream(m_path, std::ios::binary) << m_noise;
    }

    void inputsThatOutgrowThePageCacheGiveUpWhatWasRead()
    {
        constexpr std::int64_t mib = 1 << 20;
        std::ofstream(m_path, std::ios::binary) << std::string(64 * mib, 'x');
        const FilePtr file = File::open(m_path);
        ::fsync(file->descriptor());
        const auto isCached = [&](std::int64_t offset) {
            void *page = ::mmap(nullptr, pageBytes, PROT_READ, MAP_SHARED, file->descriptor(), offset);
            unsigned char state = 0;
            ::mincore(page, pageBytes, &state);
            ::munmap(page, pageBytes);
            return (state & 1) != 0;
        };
        ::posix_fadvise(file->descriptor(), 56 * mib, 0, POSIX_FADV_DONTNEED);
        if (isCached(60 * mib))
            QSKIP("this file system keeps its files in memory");
        const auto scan = [&](PageCache::Memory (*memory)(), std::int64_t inputBytes) {
            PageCache cache(memory);
            cache.opened(inputBytes);
            for (std::int64_t offset = 0; offset < 48 * mib; offset += mib)
                cache.wasRead(file->descriptor(), offset, mib);
        };
        const auto full = [] { return PageCache::Memory{256 * mib, 0}; };
        scan(full, 128 * mib);
        scan([] { return PageCache::Memory{256 * mib, 64 * mib}; }, 256 * mib);
        QVERIFY(isCached(0));
        scan(full, 256 * mib);
        QVERIFY(!isCached(0) && !isCached(28 * mib));
        QVERIFY(isCached(44 * mib) && isCached(52 * mib));
    }

    void aReadIsTheSameAtEveryDistanceInAPage()
    {
        constexpr std::int64_t offset = 5000;
        constexpr std::int64_t length = 70'001;
        const FilePtr file = File::open(m_path);
        PageBuffer buffer;
        for (int distance = 0; distance < 70; ++distance) {
            const std::span<std::byte> bytes = buffer.hold(offset + distance - 1, length + 2);
            std::ranges::fill(bytes, std::byte{7});
            file->read(offset, length, &bytes[1]);
            QCOMPARE(std::string(reinterpret_cast<const char *>(bytes.data()), bytes.size()),
                     '\7' + m_noise.substr(offset, length) + '\7');
        }
    }

    void aPagedCopyOutlivesTheEndOfItsFile()
    {
        PagedCopy copy(File::open(m_path), std::ssize(m_noise), {});
        copy.load(8190, 4);
        std::filesystem::resize_file(m_path, 10);
        QCOMPARE(std::memcmp(copy.data() + 8190, &m_noise[8190], 4), 0);
        QCOMPARE(copy.data()[50'000], 0);
        QVERIFY_THROWS_EXCEPTION(FileError, copy.load(50'000, 1));
    }
};

QTEST_APPLESS_MAIN(FileTest)
#include "file_test.moc"
