#pragma once

namespace streambed {

// Runs `last` when the process exits, with every static object of the addon still intact. Call it
// once. Not for Windows, which ends a library's threads before its exit handlers run.
void AtExit(void (*last)());

}  // namespace streambed
