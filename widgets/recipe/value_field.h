#pragma once

#include "core/base/value.h"

#include <QWidget>

class QComboBox;
class QLineEdit;

namespace tensorgraft {

/// One value of a recipe: chosen from a list, or typed as YAML. Empty means null.
class ValueField : public QWidget {
    Q_OBJECT

public:
    /// With `isText`, what is typed is taken as it is. `fallback` is shown while the field is empty.
    ValueField(const QString &name, const Value &value, const Value::List &choices, bool isText,
               const Value &fallback = {}, QWidget *parent = nullptr);
    ~ValueField() override;

    /// Throws Error for text that is not YAML.
    Value value() const;
    bool isReadable() const;
    /// Leaves alone a field that is being typed in.
    void setValue(const Value &value);

signals:
    /// A choice was made, or typing has ended.
    void committed();
    void typed();

private:
    Value m_value;
    Value::List m_choices;
    bool m_isText;
    QComboBox *m_combo = nullptr;
    QLineEdit *m_edit = nullptr;
};

} // namespace tensorgraft
