#pragma once

#include "core/base/value.h"

#include <QScrollArea>

namespace tensorgraft {

class Document;
class ValueField;

/// A field for each of the recipe's params, and for its settings.
class ParamsPanel : public QScrollArea {
public:
    explicit ParamsPanel(Document &document, QWidget *parent = nullptr);

private:
    /// One field, and the place in the recipe that it stands for.
    struct Entry {
        std::vector<std::string> path;
        Value::List choices;
        Value fallback;
        bool isText = false;
        QString help;

        bool operator==(const Entry &) const = default;
    };

    void showRecipe();
    void rebuild();
    void commit(const Entry &entry, const ValueField &field);

    Document &m_document;
    std::vector<Entry> m_entries;
    std::vector<ValueField *> m_fields;
};

} // namespace tensorgraft
