#pragma once

namespace streambed {

// Node unloads an addon when a worker that was the only one to load it ends, but RocksDB's threads
// live on. On ELF systems the linker's `-z nodelete` prevents that, and this does nothing.
void KeepAddonLoaded();

}  // namespace streambed
