// drag_source X Y FILE...: a small window at that place, from which the files can be dragged as from a file
// manager. It prints "ready" once it is shown, and then what became of each drag.

#include <QApplication>
#include <QDrag>
#include <QMimeData>
#include <QUrl>
#include <QWidget>

#include <cstdio>
#include <utility>

namespace {

void say(const char *line)
{
    std::puts(line);
    std::fflush(stdout);
}

class DragSource : public QWidget {
protected:
    void paintEvent(QPaintEvent * /*event*/) override
    {
        if (!std::exchange(m_isShown, true))
            say("ready");
    }

    void mouseMoveEvent(QMouseEvent * /*event*/) override
    {
        QList<QUrl> files;
        for (const QString &path : QApplication::arguments().mid(3))
            files << QUrl::fromLocalFile(path);
        auto *content = new QMimeData;
        content->setUrls(files);
        auto *drag = new QDrag(this);
        drag->setMimeData(content);
        say("dragging");
        // A file manager deletes what was moved.
        const Qt::DropAction action = drag->exec(Qt::CopyAction | Qt::MoveAction, Qt::MoveAction);
        // It lives until the other program has fetched the names.
        connect(drag, &QObject::destroyed, [action] {
            say(action == Qt::CopyAction ? "copied" : action == Qt::MoveAction ? "moved" : "refused");
        });
    }

private:
    bool m_isShown = false;
};

} // namespace

int main(int argc, char **argv)
{
    const QApplication application(argc, argv);
    DragSource source;
    source.setWindowFlag(Qt::BypassWindowManagerHint);
    source.setGeometry(QApplication::arguments().value(1).toInt(), QApplication::arguments().value(2).toInt(),
                       40, 40);
    source.show();
    return QApplication::exec();
}
