// The checksum of a stored zip member, however the member is read.

#include "core/base/buffer.h"
#include "core/base/parallel.h"
#include "core/formats/containers/zip/checked_bytes.h"
#include "tests/support/check.h"

#include <zlib.h>

#include <atomic>
#include <cstring>
#include <numeric>
#include <random>

using namespace tensorgraft;

namespace {

constexpr std::int64_t headerBytes = 7;

/// A file of one member, which counts what is read and what is told.
class Member final : public ByteSource {
public:
    explicit Member(std::int64_t size) : ByteSource("file", headerBytes + size), m_bytes(headerBytes + size)
    {
        std::iota(m_bytes.begin(), m_bytes.end(), 0);
        m_crc = crc32_z(0, m_bytes.data() + headerBytes, size);
    }

    void damage(std::int64_t offset) { m_bytes[headerBytes + offset] ^= 4U; }

    ByteSourcePtr open(std::optional<std::int64_t> bytesBeforeTest = {}) const
    {
        const std::int64_t length = size() - headerBytes;
        return checkedBytes(ByteSourcePtr(ByteSourcePtr(), this), headerBytes, {"x", length, m_crc},
                            bytesBeforeTest.value_or(length));
    }

    void readPart(const ByteSource &member, std::int64_t offset, std::int64_t length,
                  std::stop_token stop = {})
    {
        Buffer out(std::min(length, member.size() - offset));
        member.read(offset, out.size(), out.data(),
                    {.stop = std::move(stop), .onDiagnostic = [&](const Diagnostic &problem) {
                         failures += problem.kind == "checksum";
                     }});
    }

    std::optional<FileRange> fileRange(std::int64_t offset) const override
    {
        return FileRange{.offset = offset};
    }

    mutable std::atomic<std::int64_t> bytesRead = 0;
    std::atomic<int> failures = 0;

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context & /*context*/) const override
    {
        bytesRead += length;
        std::memcpy(out, m_bytes.data() + offset, length);
    }

    std::vector<std::uint8_t> m_bytes;
    std::uint32_t m_crc = 0;
};

} // namespace

class ChecksumTest : public QObject {
    Q_OBJECT

private slots:
    void blocksMayComeInAnyOrder_data()
    {
        QTest::addColumn<int>("size");
        QTest::addColumn<int>("step");
        QTest::addColumn<int>("length");
        QTest::addColumn<double>("mostPasses");
        QTest::newRow("one byte") << 1 << 1 << 1 << 1.0;
        QTest::newRow("blocks") << 5'000'001 << 100'003 << 100'003 << 1.0;
        QTest::newRow("overlapping blocks") << 5'000'001 << 70'000 << 100'000 << 2.5;
        QTest::newRow("short runs") << 70'000'001 << 4096 << 4096 << 2.0;
    }

    void blocksMayComeInAnyOrder()
    {
        QFETCH(const int, size);
        QFETCH(const int, step);
        QFETCH(const int, length);
        QFETCH(const double, mostPasses);
        std::mt19937 random(3);
        std::vector<std::int64_t> offsets;
        for (std::int64_t offset = 0; offset < size; offset += step)
            offsets.push_back(offset);
        for (const int damaged : {-1, 0, size / 2, size - 1}) {
            Member file(size);
            if (damaged >= 0)
                file.damage(damaged);
            const ByteSourcePtr member = file.open();
            std::ranges::shuffle(offsets, random);
            parallelFor(
                offsets.size(),
                [&](std::size_t i, std::size_t) { file.readPart(*member, offsets[i], length); }, 4);
            QCOMPARE(file.failures > 0, damaged >= 0);
            QVERIFY(file.bytesRead <= mostPasses * size);
        }
    }

    void aGlanceReadsNoMore()
    {
        Member file(1 << 20);
        file.readPart(*file.open(), 500, 100'000);
        QCOMPARE(file.bytesRead.load(), 100'000);
    }

    void aFailureThatNobodyHeardIsToldToTheNextReader()
    {
        Member file(100);
        file.damage(99);
        const ByteSourcePtr member = file.open();
        member->readText(0, 100);
        file.readPart(*member, 0, 1);
        QCOMPARE(file.failures.load(), 1);
    }

    void aCancelledTestIsMadeAgain()
    {
        Member file(1 << 20);
        file.damage(5000);
        const ByteSourcePtr member = file.open(0);
        const std::stop_source stop;
        stop.request_stop();
        QVERIFY_THROWS_EXCEPTION(Cancelled, file.readPart(*member, 0, 1, stop.get_token()));
        file.readPart(*member, 0, 1);
        QCOMPARE(file.failures.load(), 1);
    }
};

QTEST_APPLESS_MAIN(ChecksumTest)
#include "checksum_test.moc"
