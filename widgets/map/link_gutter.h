#pragma once

#include <QWidget>

#include <memory>

namespace tensorgraft {

class KeyView;
struct LinkEvidence;

/// Draws the links of the rows that are on screen, between the two trees, each with a badge for its evidence.
class LinkGutter : public QWidget {
    Q_OBJECT

public:
    LinkGutter(KeyView &source, KeyView &target, QWidget *parent = nullptr);

    /// May be null. It is drawn only beside the mapping that it is of.
    void setEvidence(std::shared_ptr<const LinkEvidence> evidence);

protected:
    void paintEvent(QPaintEvent *event) override;

private:
    KeyView &m_source;
    KeyView &m_target;
    std::shared_ptr<const LinkEvidence> m_evidence;
};

} // namespace tensorgraft
