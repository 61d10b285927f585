#include "core/base/amount.h"
#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/key_index.h"
#include "tests/support/check.h"

using namespace tensorgraft;

class BaseTest : public QObject {
    Q_OBJECT

private slots:
    void anIndexGrowsAndTellsApartKeysOfOneHash()
    {
        // Among this many, about ten pairs share their 32 bits.
        constexpr std::size_t count = 300'000;
        std::vector<std::string> keys;
        KeyIndex index;
        QVERIFY(!index.find("", keys, std::identity()));
        for (std::size_t i = 0; i < count; ++i) {
            keys.push_back(std::to_string(i));
            QVERIFY(!index.add(keys[i], i, keys, std::identity()));
        }
        for (const std::string &key : keys) {
            QVERIFY(index.add(key, count, keys, std::identity()) == &key);
            QVERIFY(index.find(key, keys, std::identity()) == &key);
            QVERIFY(!index.find(key + 'x', keys, std::identity()));
        }
    }

    void longJsonComesInPiecesThatMakeTheWhole()
    {
        const Value report = Value::Map{{"items", Value::List(20'000, Value::Map{{"key", "value"}})}};
        std::string whole;
        int pieces = 0;
        writeJson(report, JsonLayout::Indented, [&](std::string_view piece) {
            whole += piece;
            ++pieces;
        });
        QVERIFY(pieces > 1);
        QCOMPARE(whole, toJson(report, JsonLayout::Indented));
    }

    void anAmountIsFiniteAndNotNegative()
    {
        QCOMPARE(amountFor("--lr", " +1e-3 "), 1e-3);
        QCOMPARE(amountFor("--atol", "0"), 0.0);
        QVERIFY_THROWS_EXCEPTION(Error, amountFor("--lr", "0", Zero::Refused));
        for (const char *typed : {"", "-1", "inf", "nan", "1e999", "1,5", "1 2", "+"})
            QVERIFY2(!parseAmount(typed), typed);
    }
};

QTEST_APPLESS_MAIN(BaseTest)
#include "base_test.moc"
