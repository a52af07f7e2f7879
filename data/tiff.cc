#include <tiffio.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>

#include "base/error.h"
#include "data/codecs.h"

namespace dpuforge::data {
namespace {

struct Cursor {
  std::string_view file;
  uint64_t place = 0;
};

tmsize_t Read(thandle_t handle, void* to, tmsize_t size) {
  auto& [file, place] = *static_cast<Cursor*>(handle);
  const size_t count = place < file.size() ? file.copy(static_cast<char*>(to), size, place) : 0;
  place += count;
  return static_cast<tmsize_t>(count);
}

toff_t Seek(thandle_t handle, toff_t offset, int whence) {
  auto& [file, place] = *static_cast<Cursor*>(handle);
  return place = offset + (whence == SEEK_CUR ? place : (whence == SEEK_END ? file.size() : 0));
}

template <class T = uint16_t>
T Field(TIFF* tiff, uint32_t tag) {
  T value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

// libtiff converts every kind of picture that has up to 8 bits.
void ReadShallow(TIFF* tiff, StoredPicture& picture) {
  vision::Image& image = picture.image;
  std::vector<uint32_t> pixels(int64_t{image.width} * image.height);
  if (TIFFReadRGBAImageOriented(tiff, image.width, image.height, pixels.data(), picture.orientation,
                                1) == 0)
    throw Error("its pixels cannot be read");
  for (uint8_t* out = image.bytes.data(); const uint32_t pixel : pixels) {
    for (const uint32_t value : {TIFFGetB(pixel), TIFFGetG(pixel), TIFFGetR(pixel)})
      *out++ = static_cast<uint8_t>(value);
    picture.premultiplied = picture.premultiplied || TIFFGetA(pixel) < UINT8_MAX;
  }
}

// A strip is a tile that is as wide as the picture.
template <class Stored, class Held>
void ReadDeep(TIFF* tiff, vision::Image& image) {
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const int64_t columns = tiled ? Field<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : image.width;
  const int64_t rows =
      tiled ? Field<uint32_t>(tiff, TIFFTAG_TILELENGTH)
            : std::min<int64_t>(Field<uint32_t>(tiff, TIFFTAG_ROWSPERSTRIP), image.height);
  const bool planes = Field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int64_t samples = planes ? 1 : Field(tiff, TIFFTAG_SAMPLESPERPIXEL);
  if (columns < 1 || rows < 1 || columns * samples > vision::Image::kMaxPixels / rows)
    throw Error("its pieces have an impossible size");
  std::vector<Stored> piece(columns * rows * samples);
  const auto bytes = static_cast<tmsize_t>(piece.size() * sizeof(Stored));
  const auto copy = [&](uint32_t left, uint32_t top, int channel) {
    const int plane = planes ? channel : 0;
    const tmsize_t read =
        tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), piece.data(),
                                    bytes)
              : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), piece.data(), bytes);
    if (read < 0) throw Error("its pixels cannot be read");
    for (int64_t y = 0; y < std::min<int64_t>(rows, image.height - top); ++y) {
      Held* out = reinterpret_cast<Held*>(image.row(top + y)) + image.channels - 1 - channel;
      for (int64_t x = 0; x < std::min<int64_t>(columns, image.width - left); ++x)
        out[(left + x) * image.channels] =
            static_cast<Held>(piece[(y * columns + x) * samples + channel - plane]);
    }
  };
  for (int channel = 0; channel < image.channels; ++channel) {
    for (int64_t top = 0; top < image.height; top += rows) {
      for (int64_t left = 0; left < image.width; left += columns) copy(left, top, channel);
    }
  }
}

auto DeepReader(int format, int bits) -> void (*)(TIFF*, vision::Image&) {
  if (format == SAMPLEFORMAT_UINT && bits == 16) return ReadDeep<uint16_t, uint16_t>;
  if (format == SAMPLEFORMAT_UINT && bits == 32) return ReadDeep<uint32_t, float>;
  if (format == SAMPLEFORMAT_INT && bits == 8) return ReadDeep<int8_t, float>;
  if (format == SAMPLEFORMAT_INT && bits == 16) return ReadDeep<int16_t, float>;
  if (format == SAMPLEFORMAT_INT && bits == 32) return ReadDeep<int32_t, float>;
  if (format == SAMPLEFORMAT_IEEEFP && bits == 32) return ReadDeep<float, float>;
  if (format == SAMPLEFORMAT_IEEEFP && bits == 64) return ReadDeep<double, float>;
  throw Error("its values of {} bits are of a kind that is not read", bits);
}

}  // namespace

StoredPicture ReadTiff(std::string_view file) {
  static const bool silenced = TIFFSetErrorHandler(nullptr) == TIFFSetWarningHandler(nullptr);
  (void)silenced;
  Cursor cursor = {file};
  const std::unique_ptr<TIFF, decltype(&TIFFClose)> opened(
      TIFFClientOpen(
          "", "rm", &cursor, Read, Read, Seek, [](thandle_t) { return 0; },
          [](thandle_t handle) -> toff_t { return static_cast<Cursor*>(handle)->file.size(); },
          nullptr, nullptr),
      TIFFClose);
  TIFF* tiff = opened.get();
  if (tiff == nullptr) throw Error("its header cannot be read");
  const auto width = Field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH);
  const auto height = Field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH);
  const int bits = Field(tiff, TIFFTAG_BITSPERSAMPLE);
  const int format = Field(tiff, TIFFTAG_SAMPLEFORMAT);
  StoredPicture picture = {{}, Field(tiff, TIFFTAG_ORIENTATION)};
  if (bits <= 8 && format != SAMPLEFORMAT_INT) {
    picture.image = vision::Image(width, height, 3);
    ReadShallow(tiff, picture);
    return picture;
  }
  const int kind = Field(tiff, TIFFTAG_PHOTOMETRIC);
  if (kind != PHOTOMETRIC_MINISBLACK && kind != PHOTOMETRIC_RGB)
    throw Error("it is deep, but neither grey nor RGB");
  const auto read = DeepReader(format, bits);
  picture.image = vision::Image(width, height, Field(tiff, TIFFTAG_SAMPLESPERPIXEL) < 3 ? 1 : 3,
                                format == SAMPLEFORMAT_UINT && bits == 16 ? 16 : 32);
  read(tiff, picture.image);
  return picture;
}

}  // namespace dpuforge::data
