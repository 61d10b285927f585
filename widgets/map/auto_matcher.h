#pragma once

#include "core/edit/decisions.h"
#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"

#include <QAction>

#include <set>

namespace tensorgraft {

class Document;
class MapView;
class Notices;

/// Runs auto-match, guided by the recipe so far. Suggestions reach the recipe only when they are accepted.
class AutoMatcher : public QObject {
    Q_OBJECT

public:
    explicit AutoMatcher(Document &document, QObject *parent = nullptr);

    /// Shows below the trees that it runs, and posts its failures.
    void reportTo(MapView &map, Notices &notices);

    /// For those that the user has picked, which settles their doubts. Accept All leaves them standing.
    void accept(const Suggestions &suggestions);
    /// They are not suggested again for these files.
    void reject(const Suggestions &suggestions);

    QAction *matchAction() const { return m_match; }
    QAction *acceptAllAction() const { return m_acceptAll; }
    QAction *acceptSureAction() const { return m_acceptSure; }
    QAction *rejectAllAction() const { return m_rejectAll; }

signals:
    /// `remarks` say what was left unmatched, and why.
    void finished(const QString &remarks);
    void failed(const QString &message);

private:
    void add(const Suggestions &suggestions, OnDoubt onDoubt);
    void start();
    void enableActions();
    Suggestions open() const;

    Document &m_document;
    QAction *m_match;
    QAction *m_acceptAll;
    QAction *m_acceptSure;
    QAction *m_rejectAll;
    std::set<std::string> m_rejected;
    bool m_waitsForPlan = false;
    JobRunner m_runner;
};

} // namespace tensorgraft
