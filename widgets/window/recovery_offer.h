#pragma once

namespace tensorgraft {

class MainWindow;
class Notices;

/// Tidies up after a window that did not close in order, and offers its work. Edits whose checkpoints have
/// changed since are never applied, and can be kept as a recipe.
void offerRecovery(MainWindow &window, Notices &notices);

} // namespace tensorgraft
