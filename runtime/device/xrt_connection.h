// An open device of XRT's, and memory on it.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "base/function_ref.h"
#include "runtime/device/xclbin.h"
#include "runtime/device/xrt_library.h"

namespace dpuforge::runtime::xrt {

class Connection {
 public:
  // Throws NoDevice if XRT finds none.
  Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // `app_path` is as for `RequireLoaded`.
  void Load(const Xclbin& xclbin, const std::string& app_path);
  // It is shared with other programs. Returns its index in XRT.
  unsigned OpenCore(const std::string& name);

  [[nodiscard]] uint32_t Read(unsigned core, uint32_t offset) const;
  // Until `is_over`, which only the end of a command can make true, or until the deadline.
  void Wait(FunctionRef<bool()> is_over, std::chrono::steady_clock::time_point deadline);

 private:
  friend class Buffer;

  Core core_;
  std::unique_ptr<void, int (*)(void*)> device_;
  Shim calls_;
  void* shim_;
  DesignId design_ = {};
  std::vector<unsigned> open_cores_;

  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_watched_ = false;
};

class Buffer final : public DeviceBuffer {
 public:
  Buffer(std::shared_ptr<Connection> connection, size_t bytes, unsigned flags);
  ~Buffer() override;

  void SyncToDevice(int64_t offset, int64_t count) override { Sync(kToDevice, offset, count); }
  void SyncFromDevice(int64_t offset, int64_t count) override { Sync(kFromDevice, offset, count); }
  // Of a buffer that holds a command.
  void Submit();

 private:
  void Sync(int direction, int64_t offset, int64_t count);

  std::shared_ptr<Connection> connection_;
  const Shim& calls_;
  void* shim_;
  unsigned handle_;
};

}  // namespace dpuforge::runtime::xrt
