#pragma once

#include "core/jobs/merge_preview.h"
#include "widgets/jobs/job_runner.h"

#include <QTimer>
#include <QWidget>

class QLabel;

namespace tensorgraft {

class Document;
class HeatmapRow;
struct MappedPlan;

/// What merging does to one tensor: a picture of its change from the first source, and its distance from
/// each. Merged weights look just like their sources, so the change is what shows.
class MergePreview : public QWidget {
public:
    explicit MergePreview(QWidget *parent = nullptr);

    /// `planned` may be null. It is read only while the preview is in sight.
    void display(const MappedPlan &mapping, const PlannedTensor *planned, const std::string &device);

    /// While the document's plan is long in coming, shows what its text makes of the one tensor.
    void runAheadOf(const Document &document);

    QSize sizeHint() const override { return {300, 200}; }

protected:
    void showEvent(QShowEvent *event) override;

private:
    struct Ingredient {
        QString name;
        TensorPtr tensor;
    };
    struct Subject {
        std::string key;
        TensorPtr merged;
        std::vector<Ingredient> ingredients;
        std::string device;
        /// Without sources unless models are merged.
        jobs::MergedTensor making;
    };

    static Subject subjectOf(const MappedPlan &mapping, const PlannedTensor &planned,
                             const std::string &device);
    void remake(const Document &document);
    void refresh();

    HeatmapRow *m_picture;
    QLabel *m_text;
    Subject m_subject;
    QTimer m_lag;
    JobRunner m_remaker;
    JobRunner m_measurer;
};

} // namespace tensorgraft
