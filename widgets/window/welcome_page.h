#pragma once

#include <QWidget>

namespace tensorgraft {

class Document;
class FileCommands;

/// Shown until a source is open: what the program is for, and the ways to start.
class WelcomePage : public QWidget {
public:
    WelcomePage(Document &document, FileCommands &files, QAction *verify, QWidget *parent = nullptr);
};

} // namespace tensorgraft
