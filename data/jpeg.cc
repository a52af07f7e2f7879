#include <cstdio>
// libjpeg's headers need <cstdio> before them, and come in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "data/codecs.h"
#include "data/orientation.h"

namespace dpuforge::data {
namespace {

[[noreturn]] void ThrowJpegError(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message = {};
  decoder->err->format_message(decoder, message.data());
  throw Error("{}", message.data());
}

// These warnings mean that libjpeg goes on with pixels that it makes up.
void OnJpegMessage(j_common_ptr decoder, int /*level*/) {
  constexpr std::array<int, 5> kLosses = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                          JWRN_MUST_RESYNC, JWRN_BOGUS_PROGRESSION};
  if (std::ranges::count(kLosses, decoder->err->msg_code) > 0) ThrowJpegError(decoder);
}

// A JPEG holds its inks inverted.
vision::Image InksToColours(const vision::Image& inks) {
  vision::Image image(inks.width, inks.height, 3);
  for (size_t i = 0; i < image.bytes.size(); ++i) {
    const uint8_t* pixel = &inks.bytes[i / 3 * 4];
    image.bytes[i] = static_cast<uint8_t>((pixel[2 - i % 3] * pixel[3] + 127) / 255);
  }
  return image;
}

}  // namespace

StoredPicture ReadJpeg(std::string_view file) {
  jpeg_error_mgr errors = {};
  jpeg_decompress_struct jpeg = {};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = ThrowJpegError;
  errors.emit_message = OnJpegMessage;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup(
      &jpeg, jpeg_destroy_decompress);
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.out_color_space == JCS_RGB) jpeg.out_color_space = JCS_EXT_BGR;
  jpeg_calc_output_dimensions(&jpeg);
  if (jpeg.output_components == 2 || jpeg.output_components > 4)
    throw Error("its colours are of no known kind");
  vision::Image image(jpeg.output_width, jpeg.output_height, jpeg.output_components);
  jpeg_start_decompress(&jpeg);
  for (int y = 0; y < image.height; ++y) {
    JSAMPROW row = image.row(y);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  Metadata metadata;
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    (block.starts_with(kExifHeader) ? metadata.exif : metadata.xmp) += block;
  }
  return {image.channels == 4 ? InksToColours(image) : std::move(image),
          OrientationOf(metadata).value_or(1)};
}

}  // namespace dpuforge::data
