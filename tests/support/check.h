#pragma once

// QtTest's own header brings in all of QtCore, which doubles the time to compile and lint a test.
#include <QtTest/qtest.h>

#include <string>

/// So that a failed QCOMPARE shows both texts.
template <>
inline char *QTest::toString(const std::string &t)
{
    return qstrdup(t.c_str());
}

/// Like QVERIFY, for a std::string that must hold `part`; a failure shows the whole text.
#define VERIFY_CONTAINS(text, part)                                                                          \
    do {                                                                                                     \
        const std::string whole(text);                                                                       \
        QVERIFY2(whole.find(part) != std::string::npos, whole.c_str());                                      \
    } while (false)
