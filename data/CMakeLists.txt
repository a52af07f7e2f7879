dpuforge_library(data
  USES runtime vision
  PRIVATE libcsv libexif libjpeg libpng libtiff libutf8proc libwebpmux libyaml libzip stb)
