#pragma once

#include <QScrollArea>

class QLabel;

namespace tensorgraft {

namespace jobs {
struct ConvertResult;
}

/// What a conversion does to the model's configs, a line for each change. Hidden where there is no config.
class ConfigChanges : public QScrollArea {
public:
    explicit ConfigChanges(QWidget *parent = nullptr);

    /// `prepared` may be null.
    void display(const jobs::ConvertResult *prepared);

private:
    QLabel *m_text;
};

} // namespace tensorgraft
