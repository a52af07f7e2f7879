#include "frontend/tflite/file.h"

#include "base/text.h"
#include "xir/limits.h"

namespace dpuforge::frontend::tflite {
namespace {

constexpr uint32_t kVersion = 3;
constexpr int kMaxTableDepth = 16;
constexpr size_t kMaxNameBytes = 1024;

constexpr int64_t kMaxRereads = 8;
constexpr int64_t kSpareBytes = int64_t{16} << 20;
constexpr int64_t kLeastOperatorBytes = 16;  // An offset to it, its table, and a list.
constexpr int64_t kMaxUnrolledOperators = 20'000;

const schema::Model* Verified(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) throw Error("it is past the limit of 2 GiB");
  if (bytes.size() < 8 || !schema::ModelBufferHasIdentifier(data))
    throw Error("it is not a TFLite model, as it lacks the mark 'TFL3'");
  // A table has at least four bytes, so only one that is shared can make more of them.
  flatbuffers::Verifier verifier(data, bytes.size(), kMaxTableDepth,
                                 static_cast<flatbuffers::uoffset_t>(bytes.size() / 4));
  if (!schema::VerifyModelBuffer(verifier))
    throw Error("it is damaged or cut short; copy or convert it again");
  const schema::Model* model = schema::GetModel(data);
  if (model->version() != kVersion)
    throw Error("it has TFLite's version {}, and only {} is read", model->version(), kVersion);
  return model;
}

}  // namespace

File::File(std::string_view bytes) : bytes_(bytes), model_(Verified(bytes)) {}

std::string File::Read(const flatbuffers::String* name) {
  if (name == nullptr) return "";
  const std::string_view text(name->c_str(), std::min<size_t>(name->size(), kMaxNameBytes));
  Count(std::ssize(text));
  return ValidUtf8(text);
}

std::string_view File::ReadBuffer(uint32_t index) {
  if (index == 0) return {};
  const schema::Buffer& buffer = EntryOf(model_->buffers(), index, "buffer");
  std::string_view data;
  if (buffer.offset() > 1) {
    if (buffer.offset() > bytes_.size() || buffer.size() > bytes_.size() - buffer.offset())
      throw Error("its data lies past the end of the file, which is cut short");
    data = bytes_.substr(buffer.offset(), buffer.size());
  } else if (buffer.data() != nullptr) {
    data = {reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size()};
  }
  Count(std::ssize(data));
  return data;
}

void File::CountOperator() {
  xir::CheckOpCount(++operators_);
  if (operators_ <= std::ssize(bytes_) / kLeastOperatorBytes + kMaxUnrolledOperators) return;
  throw Error("its loops unroll to more than {} operators; shorten the sequence, or cut the model",
              kMaxUnrolledOperators);
}

void File::Count(int64_t bytes) {
  bytes_read_ += bytes;
  if (bytes_read_ <= kMaxRereads * std::ssize(bytes_) + kSpareBytes) return;
  throw Error("its tables refer to more than {} times the file's own size, which is the limit",
              kMaxRereads);
}

}  // namespace dpuforge::frontend::tflite
