#pragma once

#include <QObject>

#include <functional>

namespace tensorgraft {

class CompareView;
class Document;
class MapView;
class TensorInspector;

/// Feeds the inspector with the map's current row and Compare with the plan, and turns what they ask for
/// into edits of the recipe.
class Inspection : public QObject {
public:
    Inspection(Document &document, MapView &map, TensorInspector &inspector, CompareView &compare);

private:
    void inspect();
    void compare();

    Document &m_document;
    MapView &m_map;
    TensorInspector &m_inspector;
    CompareView &m_compare;
    /// The output key whose cells can be edited.
    std::string m_editedKey;
};

} // namespace tensorgraft
