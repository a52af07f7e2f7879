#include <atomic>
#include <numeric>
#include <random>

#include "base/arena.h"
#include "base/file.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "tests/support/support.h"

namespace dpuforge {
namespace {

namespace fs = std::filesystem;

TEST(File, WriteReplacesTheFileALinkPointsToAndLeavesNoDraft) {
  const test::TempFolder folder;
  WriteFileAtomically(folder / "real", "old");
  fs::create_symlink("real", folder / "link");
  WriteFileAtomically(folder / "link", "new");
  EXPECT_EQ(ReadFile(folder / "real"), "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST(File, ErrorsNameTheFileAndTheCause) {
  const test::TempFolder folder;
  WriteFileAtomically(folder / "deep/file", "12345");
  EXPECT_ERROR(ReadFile(folder / "absent"), "absent': No such file");
  EXPECT_ERROR(ReadFile(folder / "deep"), "directory");
  EXPECT_ERROR(ReadFile(folder / "deep/file", 4), "the limit is 4");
  EXPECT_ERROR(WriteFileAtomically(folder / "deep", ""), "it is a folder");
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> choices = {"kv260", "zcu102"};
  EXPECT_EQ(Suggestion("KV-260", choices), " (did you mean 'kv260'?)");
  EXPECT_EQ(Suggestion("versal", choices), "");
}

TEST(Text, NoControlCharacterOrStrayByteIsPrintable) {
  const struct {
    const char *name, *text, *expected;
  } cases[] = {{"C0 and DEL", "x\x1b\n\x7fy", "x   y"},
               {"C1 in UTF-8", "x\xC2\x9By", "x y"},
               {"C1 as one byte", "x\x9By", "x\uFFFDy"},
               {"an overlong escape", "\xC0\x9By", "\uFFFDy"},
               {"a character cut short", "x\xE6\x97", "x\uFFFD"},
               {"0x9B within a letter", "\xC3\x9B", "\u00DB"}};
  for (const auto& c : cases) EXPECT_EQ(Printable(c.text), c.expected) << c.name;
}

TEST(Text, DigestIsFnv1a) { EXPECT_EQ(Digest("foobar"), 0x85944171f73967e8); }

TEST(ThreadPool, VisitsEachIndexOnceAndSurvivesAnException) {
  ThreadPool pool(3);
  EXPECT_ERROR(pool.ParallelFor(100,
                                [](int i) {
                                  if (i == 37) throw Error("at 37");
                                }),
               "at 37");
  for (int count = 0; count < 200; ++count) {
    std::atomic<int> sum = 0;
    pool.ParallelFor(count, [&](int i) { sum += i + 1; });
    ASSERT_EQ(sum, count * (count + 1) / 2);
  }
}

TEST(Arena, LiveBuffersNeverOverlapAndDeadOnesAreReused) {
  std::mt19937 random(1);
  std::vector<Lifetime> buffers(300);
  for (Lifetime& buffer : buffers) {
    buffer.bytes = static_cast<int64_t>(1 + random() % 1000);
    buffer.first_step = static_cast<int>(random() % 200);
    buffer.last_step = buffer.first_step + static_cast<int>(random() % 8);
  }
  const ArenaPlan plan = PlanArena(buffers, 16);
  for (size_t a = 0; a < buffers.size(); ++a) {
    EXPECT_EQ(plan.offsets[a] % 16, 0);
    for (size_t b = 0; b < a; ++b) {
      if (buffers[a].first_step > buffers[b].last_step ||
          buffers[b].first_step > buffers[a].last_step)
        continue;
      EXPECT_TRUE(plan.offsets[a] + buffers[a].bytes <= plan.offsets[b] ||
                  plan.offsets[b] + buffers[b].bytes <= plan.offsets[a]);
    }
  }
  EXPECT_LT(plan.bytes, 20'000);  // Without reuse it would be about 150,000.
}

}  // namespace
}  // namespace dpuforge
