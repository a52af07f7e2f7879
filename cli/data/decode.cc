#include "cli/data/decode.h"

#include <cstdio>
// libjpeg's headers need <cstdio> before them, and come in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>

#include "base/file.h"
#include "base/text.h"
#include "cli/data/orientation.h"

namespace dpuforge::cli {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 30;  // OpenCV's limit.

void TurnUpright(cv::Mat& picture, int orientation) {
  if (orientation < 2 || orientation > 8) return;
  if (orientation >= 5) picture = picture.t();
  constexpr std::array kFlipCodes = {1, -1, 0};  // Left and right, both, top and bottom.
  if (orientation != 5) cv::flip(picture, picture, kFlipCodes[(orientation - 2) % 4]);
}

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
cv::Mat InksToColours(const cv::Mat& inks) {
  std::array<cv::Mat, 4> planes;
  cv::split(inks, planes.data());
  const auto colour = [&](int ink) -> cv::Mat { return planes[ink].mul(planes[3], 1.0 / 255); };
  cv::Mat picture;
  cv::merge(std::vector{colour(2), colour(1), colour(0)}, picture);
  return picture;
}

// OpenCV hides libjpeg's warnings, and so passes off a file that is cut short as whole.
cv::Mat DecodeJpeg(std::string_view bytes) {
  jpeg_error_mgr errors = {};
  jpeg_decompress_struct jpeg = {};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = ThrowJpegError;
  errors.emit_message = OnJpegMessage;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup(
      &jpeg, jpeg_destroy_decompress);
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&jpeg, TRUE);
  if (int64_t{jpeg.image_width} * jpeg.image_height > kMaxPixels)
    throw Error("it claims more than {} pixels", kMaxPixels);
  if (jpeg.out_color_space == JCS_RGB) jpeg.out_color_space = JCS_EXT_BGR;
  jpeg_start_decompress(&jpeg);
  cv::Mat picture(static_cast<int>(jpeg.output_height), static_cast<int>(jpeg.output_width),
                  CV_8UC(jpeg.output_components));
  for (int y = 0; y < picture.rows; ++y) {
    JSAMPROW row = picture.ptr(y);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  if (picture.channels() == 4) picture = InksToColours(picture);
  Metadata metadata;
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    (block.starts_with(kExifHeader) ? metadata.exif : metadata.xmp) += block;
  }
  TurnUpright(picture, OrientationOf(metadata).value_or(1));
  return picture;
}

// OpenCV knows a TIFF's orientation, and one that follows a PNG's pixels.
cv::Mat DecodeOther(std::string& bytes) {
  const std::optional<int> orientation = OrientationOf(ReadMetadata(bytes));
  cv::Mat picture = cv::imdecode(cv::Mat(1, static_cast<int>(bytes.size()), CV_8U, bytes.data()),
                                 cv::IMREAD_ANYCOLOR | cv::IMREAD_ANYDEPTH |
                                     (orientation ? cv::IMREAD_IGNORE_ORIENTATION : 0));
  if (!picture.empty()) TurnUpright(picture, orientation.value_or(1));
  return picture;
}

// libtiff multiplies the colours by a fourth channel, which the other decoders just drop.
bool IsTranslucentTiff(std::string& bytes) {
  if (!bytes.starts_with("II") && !bytes.starts_with("MM")) return false;
  const cv::Mat all = cv::imdecode(cv::Mat(1, static_cast<int>(bytes.size()), CV_8U, bytes.data()),
                                   cv::IMREAD_UNCHANGED);
  return all.type() == CV_8UC4 && cv::mean(all)[3] < UINT8_MAX - 1e-6;
}

}  // namespace

bool IsPictureName(const std::string& path) {
  const std::vector<std::string_view> known =
      Split(".jpg .jpeg .jpe .jfif .png .bmp .webp .tif .tiff .ppm .pgm .pbm .pnm", " ");
  return std::ranges::count(known, Extension(path)) > 0;
}

Picture DecodePicture(const std::string& path) {
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  std::string bytes = ReadFile(path);
  const auto picture = std::make_shared<cv::Mat>();
  std::string cause;
  try {
    if (!bytes.empty())
      *picture = bytes.starts_with("\xFF\xD8") ? DecodeJpeg(bytes) : DecodeOther(bytes);
  } catch (const cv::Exception& error) {
    cause = fmt::format(" ({})", error.err);
  } catch (const Error& error) {
    cause = fmt::format(" ({})", error.what());
  }
  if (picture->empty() && !IsPictureName(path)) {
    throw Error("'{}' is of a format that is not read; convert it to PNG, JPEG, TIFF or .npy",
                path);
  }
  if (picture->empty()) {
    throw Error("'{}' is not a picture, or it is damaged or cut short{}; remove or replace it",
                path, cause);
  }
  if (IsTranslucentTiff(bytes))
    throw Error("'{}' is a TIFF with transparency; save it as PNG, or without that", path);
  if (picture->depth() != CV_8U && picture->depth() != CV_16U) picture->convertTo(*picture, CV_32F);
  return {{picture->data, picture->cols, picture->rows, picture->channels(),
           static_cast<int64_t>(picture->step[0]), static_cast<int>(picture->elemSize1() * 8)},
          picture};
}

}  // namespace dpuforge::cli
