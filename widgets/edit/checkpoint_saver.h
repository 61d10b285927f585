#pragma once

#include "widgets/common/message_bar.h"
#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"

namespace tensorgraft {

namespace jobs {
struct SaveInPlaceResult;
}
class Document;

/// Saves the edits of one file into that file, after asking, and then opens it anew with a blank recipe.
class CheckpointSaver : public QObject {
    Q_OBJECT

public:
    CheckpointSaver(Document &document, Notices &notices, QWidget &window);

    /// Tells whether a conversion is reading the file, which saving would spoil.
    void setReaderCheck(std::function<bool()> isBeingRead) { m_isBeingRead = std::move(isBeingRead); }
    /// `then` runs only once the file holds the edits.
    void save(std::function<void()> then = {});
    /// Until the saved file is open. The recipe must not change meanwhile.
    bool isSaving() const { return m_isSaving; }

signals:
    void savingChanged(bool isSaving);
    void saveAsRequested();
    void problemsRequested();

private:
    void prepare();
    void ask(const MappedPlanPtr &mapping, const jobs::SaveInPlaceResult &prepared);
    void write(const MappedPlanPtr &mapping, const jobs::SaveInPlaceResult &prepared);
    void refuse(const QString &cause, std::vector<Message::Choice> choices = {});
    void refuse(const jobs::SaveInPlaceResult &result);
    void reopen(const jobs::SaveInPlaceResult &result);
    void setSaving(bool isSaving);

    Document &m_document;
    Notices &m_notices;
    QWidget &m_window;
    std::function<bool()> m_isBeingRead;
    std::function<void()> m_then;
    /// What to do when the document has caught up.
    std::function<void()> m_whenIdle;
    bool m_isSaving = false;
    JobRunner m_runner;
};

} // namespace tensorgraft
