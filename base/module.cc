#include "base/module.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/error.h"

namespace dpuforge {
namespace {

namespace fs = std::filesystem;

// Python and the installed library do not search our folders, so the loader cannot find them.
fs::path OwnFolder() {
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&OwnFolder), &info, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  const bool in_library = object != nullptr && *object->l_name != '\0';
  std::error_code ignored;
  return fs::canonical(in_library ? object->l_name : "/proc/self/exe", ignored).parent_path();
}

}  // namespace

void* FindInModule(std::string_view name, const char* symbol) {
  const std::string file = fmt::format("libdpuforge_{}.so", name);
  const fs::path own = OwnFolder();
  // The last is for a self-contained wheel, whose programs lie in a folder beside the package.
  const fs::path above = own.parent_path();
  for (const fs::path& path :
       {own / file, above / "lib/dpuforge" / file, above / "dpuforge" / file}) {
    if (std::error_code ignored; !fs::exists(path, ignored)) continue;
    void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* address = module != nullptr ? dlsym(module, symbol) : nullptr;
    if (address == nullptr) throw Error("{}", dlerror());
    return address;
  }
  throw Error("this build of dpuforge has no {}", file);
}

}  // namespace dpuforge
