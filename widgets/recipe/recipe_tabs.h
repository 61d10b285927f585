#pragma once

#include <QTabWidget>

namespace tensorgraft {

class AutoMatcher;
class Document;
class MapView;
class MessageBar;
class RowList;
class RulesPanel;
class YamlEditor;

/// The rules, params, text, problems and suggestions of the recipe, in step with the map's selection.
class RecipeTabs : public QTabWidget {
public:
    RecipeTabs(Document &document, MapView &map, AutoMatcher &matcher, QWidget *parent = nullptr);

    RulesPanel &rules() const { return *m_rules; }
    void showProblems();
    void showRule(int index);

private:
    QWidget *makeSuggestionsPage(AutoMatcher &matcher);
    void showMapping();
    void revealRule(int index);
    void revealProblem(int index);
    void revealSuggestion(int index);
    void followSelection();

    Document &m_document;
    MapView &m_map;
    RulesPanel *m_rules;
    YamlEditor *m_editor;
    MessageBar *m_fault;
    RowList *m_problems;
    RowList *m_suggestions;
    MessageBar *m_remarks;
    QWidget *m_textPage;
    QWidget *m_suggestionsPage;
    std::string m_followedKey;
    bool m_isRevealing = false;
};

} // namespace tensorgraft
