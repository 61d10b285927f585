#pragma once

#include "core/tensor/tensor.h"
#include "widgets/jobs/job_runner.h"

#include <QWidget>

class QLabel;

namespace tensorgraft {

class HeatmapRow;
struct MappedPlan;
struct PlannedTensor;

/// What merging does to one tensor: a picture of its change from the first source, and its distance from
/// each. Merged weights look just like their sources, so the change is what shows.
class MergePreview : public QWidget {
public:
    explicit MergePreview(QWidget *parent = nullptr);

    /// `planned` may be null. It is read only while the preview is in sight.
    void display(const MappedPlan &mapping, const PlannedTensor *planned, const std::string &device);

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
    };

    static std::vector<Ingredient> ingredientsOf(const MappedPlan &mapping, const PlannedTensor &planned);
    void refresh();

    HeatmapRow *m_picture;
    QLabel *m_text;
    Subject m_subject;
    JobRunner m_measurer;
};

} // namespace tensorgraft
