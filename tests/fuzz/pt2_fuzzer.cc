// A .pt2 archive, through the import rules and the passes.
#include <zip.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "base/text.h"
#include "frontend/import.h"
#include "tests/fuzz/kernels.h"
#include "tests/fuzz/support.h"

namespace dpuforge::fuzz {
namespace {

bool IsNumber(std::string_view word) { return word.find_first_not_of("-0123456789") == word.npos; }

// Changes or drops a number, or puts one word of the text in the place of another.
std::string MutateJson(std::string text, Random& random) {
  std::vector<std::string_view> words = Split(text, "{}[],: ");
  const size_t kind = random() % 8;
  if (kind > 2) std::erase_if(words, [](std::string_view word) { return !IsNumber(word); });
  if (words.empty() || kind == 0) return MutateBytes(text);
  const std::string_view word = words[random() % words.size()];
  const size_t at = word.data() - text.data();
  if (kind == 3) return text.erase(at, word.size() + (text[at + word.size()] == ',' ? 1 : 0));
  return text.replace(at, word.size(),
                      kind > 2 ? std::to_string(AwkwardNumber(random))
                               : std::string(words[random() % words.size()]));
}

// Returns false if the archive has no such entry.
bool MutateEntry(zip_source_t* source, std::string_view ending, Random& random) {
  zip_source_keep(source);
  zip_t* archive = zip_open_from_source(source, 0, nullptr);
  if (archive == nullptr) {
    zip_source_free(source);
    return false;
  }
  for (int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t status;
    if (zip_stat_index(archive, i, 0, &status) != 0 || status.size > 1 << 20 ||
        !std::string_view(status.name).ends_with(ending))
      continue;
    zip_file_t* file = zip_fopen_index(archive, i, 0);
    if (file == nullptr) break;
    std::string text(status.size, ' ');
    zip_fread(file, text.data(), text.size());
    zip_fclose(file);
    text = MutateJson(text, random);
    zip_file_replace(archive, i, zip_source_buffer(archive, text.data(), text.size(), 0), 0);
    zip_set_file_compression(archive, i, ZIP_CM_STORE, 0);
    if (zip_close(archive) == 0) return true;
    break;
  }
  zip_discard(archive);
  return false;
}

}  // namespace

void Read(std::string_view input) { RunKernels(frontend::ImportPt2(input, "model")); }

// Mostly inside an entry, since changed bytes alone seldom get past its checksum.
std::string Mutate(std::string_view input, Random& random) {
  // libzip frees a buffer that it has rewritten, even one that it was only lent.
  auto* const copy = static_cast<char*>(std::malloc(input.size() + 1));
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> source(
      zip_source_buffer_create(copy, input.copy(copy, input.size()), 1, nullptr), zip_source_free);
  const size_t kind = random() % 10;
  zip_stat_t status;
  if (kind == 0 ||
      !MutateEntry(source.get(), kind == 1 ? "weights_config.json" : "/model.json", random) ||
      zip_source_stat(source.get(), &status) != 0 || zip_source_open(source.get()) != 0)
    return MutateBytes(input);
  std::string bytes(status.size, ' ');
  zip_source_read(source.get(), bytes.data(), bytes.size());
  zip_source_close(source.get());
  return bytes;
}

}  // namespace dpuforge::fuzz
