#pragma once

namespace tensorgraft {

class Workspace;

/// Adds proving to a tab. What it makes belongs to the workspace.
void attachProving(Workspace &workspace);

} // namespace tensorgraft
