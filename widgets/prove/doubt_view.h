#pragma once

#include "core/jobs/readings.h"
#include "widgets/jobs/job_runner.h"
#include "widgets/prove/side_by_side.h"

class QComboBox;

namespace tensorgraft {

class Document;
class MapView;

/// While a link that auto-match doubts is selected: its tensor, and that of each alternative, to accept one.
class DoubtView : public SideBySide {
public:
    DoubtView(Document &document, MapView &map);

private:
    using SuggestionPtr = std::shared_ptr<const Suggestion>;

    void follow();
    void showReading();
    void accept();

    Document &m_document;
    MapView &m_map;
    QComboBox *m_choice;
    SuggestionPtr m_suggestion;
    std::string m_key;
    std::vector<jobs::Reading> m_readings;
    JobRunner m_reader;
};

} // namespace tensorgraft
