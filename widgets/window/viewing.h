#pragma once

namespace tensorgraft {

class Workspace;

/// Adds the single tree, the scan and the page of the config to a tab.
void attachViewing(Workspace &workspace);

} // namespace tensorgraft
