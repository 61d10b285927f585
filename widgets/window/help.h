#pragma once

class QMenu;

namespace tensorgraft {

class MainWindow;
class Notices;

QMenu *makeHelpMenu(MainWindow &window, Notices &notices);

} // namespace tensorgraft
