// Decoding text, wherever it comes from.

#include "core/base/text.h"
#include "core/formats/containers/pickle/literals.h"
#include "core/recipe/yaml_tree.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

using namespace tensorgraft;
using namespace tensorgraft::testing;
using namespace std::string_literals;

class TextTest : public QObject {
    Q_OBJECT

private slots:
    void onlyWellFormedUtf8IsUtf8()
    {
        for (const char *text : {"", "w", "é", "\u20ac", "\U0010ffff"})
            QVERIFY(isUtf8(text));
        // Stray, cut off, overlong, a surrogate, and beyond Unicode.
        for (const char *text : {"\x80", "\xe2\x82", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"})
            QVERIFY(!isUtf8(text));
    }

    void whatDisturbsATerminalIsEscaped()
    {
        QCOMPARE(printable("é\n\xff\U0001f600\u0085\xe2\x82z\xe2\x80\xa8\xc3"),
                 "é\\x0a\\xff\U0001f600\\u0085\\xe2\\x82z\\u2028\\xc3");
    }

    void aPicklesStringsBecomeUtf8()
    {
        QCOMPARE(pickle::latin1ToUtf8("a\0\xe9\xff"s), "a\0éÿ"s);
        QCOMPARE(pickle::decodeRawUnicode("\xe9\\u20ac\\U0001f600\\ud800"), "é\u20ac\U0001f600\xed\xa0\x80");
        VERIFY_CONTAINS(errorOf([] { pickle::decodeRawUnicode("\\U00110000"); }), "beyond Unicode");
    }

    void recipesMayBeUtf16InEitherByteOrder()
    {
        const std::string little = "\xff\xfe\xe9\0\x3d\xd8\0\xde\r\0\n\0"s;
        QCOMPARE(normaliseText(little, "r.yaml"), "é\U0001f600\n");
        QCOMPARE(normaliseText("\xfe\xff\0\xe9\xd8\x3d\xde\0\0\n"s, "r.yaml"), "é\U0001f600\n");
        for (const std::size_t length : {5, 6})
            VERIFY_CONTAINS(errorOf([&] { normaliseText(little.substr(0, length), "r.yaml"); }), "UTF-16");
    }
};

QTEST_APPLESS_MAIN(TextTest)
#include "text_test.moc"
