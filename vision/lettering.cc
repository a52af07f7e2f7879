#include "vision/lettering.h"

#define STB_TRUETYPE_IMPLEMENTATION
#define STBTT_STATIC
#include <stb_truetype.h>
#include <utf8.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

asm(".pushsection .rodata\n.hidden dpuforge_font\ndpuforge_font: .incbin \"" DPUFORGE_FONT
    "\"\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const unsigned char dpuforge_font[];

namespace dpuforge::vision {
namespace {

const stbtt_fontinfo* Font() {
  static const stbtt_fontinfo font = [] {
    stbtt_fontinfo opened = {};
    stbtt_InitFont(&opened, dpuforge_font, 0);
    return opened;
  }();
  return &font;
}

std::vector<int> GlyphsOf(std::string_view text) {
  const std::string clean = Printable(ValidUtf8(text));
  std::vector<int> glyphs;
  for (auto next = clean.begin(); next != clean.end();)
    glyphs.push_back(stbtt_FindGlyphIndex(Font(), static_cast<int>(utf8::unchecked::next(next))));
  return glyphs;
}

void Stamp(Image& line, int glyph, float scale, int x, int baseline) {
  int width = 0;
  int height = 0;
  int left = 0;
  int top = 0;
  uint8_t* ink = stbtt_GetGlyphBitmap(Font(), scale, scale, glyph, &width, &height, &left, &top);
  left += x;
  top += baseline;
  for (int row = std::max(top, 0); ink != nullptr && row < std::min(top + height, line.height);
       ++row) {
    for (int column = std::max(left, 0); column < std::min(left + width, line.width); ++column) {
      uint8_t& pixel = line.row(row)[column];
      pixel = std::max(pixel, ink[(row - top) * width + column - left]);
    }
  }
  stbtt_FreeBitmap(ink, nullptr);
}

}  // namespace

Image Letter(std::string_view text, int height, int max_width) {
  const float scale = stbtt_ScaleForPixelHeight(Font(), static_cast<float>(height));
  const auto scaled = [&](int units) {
    return static_cast<int>(std::lround(scale * static_cast<float>(units)));
  };
  const int margin = height / 6;
  std::vector<std::pair<int, int>> places;
  int x = margin;
  for (const int glyph : GlyphsOf(text)) {
    if (x >= max_width) break;
    places.emplace_back(glyph, x);
    int advance = 0;
    stbtt_GetGlyphHMetrics(Font(), glyph, &advance, nullptr);
    x += scaled(advance);
  }
  int ascent = 0;
  stbtt_GetFontVMetrics(Font(), &ascent, nullptr, nullptr);
  Image line(std::clamp(x + margin, 1, max_width), height, 1);
  for (const auto& [glyph, place] : places) Stamp(line, glyph, scale, place, scaled(ascent));
  return line;
}

bool FontHas(std::string_view text) { return std::ranges::count(GlyphsOf(text), 0) == 0; }

}  // namespace dpuforge::vision
