#include "op_registry/numeric/head_product.h"

#include "base/error.h"
#include "base/text.h"
#include "op_registry/attributes.h"

namespace dpuforge {
namespace {

HeadProduct::Steps SideBySide(int64_t heads, int64_t rows, int64_t columns) {
  return {rows * heads * columns, columns, heads * columns};
}

HeadProduct::Steps Stacked(int64_t heads, int64_t rows, int64_t columns) {
  return {heads * rows * columns, rows * columns, columns};
}

}  // namespace

HeadProduct HeadProduct::Of(const xir::Op& op) {
  const xir::Shape& a = op.input(0).shape();
  const xir::Shape& b = op.input(1).shape();
  const int heads = op.attr<int>("heads");
  const bool transposes_b = IsTransposed(op, 1);
  const bool fits = heads > 0 && b.size() == 3 && b[2] % heads == 0 &&
                    a.size() == (transposes_b ? 3 : 4) && a[0] == b[0] &&
                    (transposes_b ? a[2] == b[2] : a[1] == heads && a[3] == b[1]);
  if (!fits) {
    throw Error("shapes {} and {} cannot be multiplied in {} heads", ListText(a), ListText(b),
                heads);
  }
  const int width = b[2] / heads;
  const Steps of_b = SideBySide(heads, b[1], width);
  if (transposes_b) {
    return {a[0],
            heads,
            a[1],
            b[1],
            width,
            true,
            SideBySide(heads, a[1], width),
            of_b,
            Stacked(heads, a[1], b[1])};
  }
  return {a[0],
          heads,
          a[2],
          width,
          b[1],
          false,
          Stacked(heads, a[2], b[1]),
          of_b,
          SideBySide(heads, a[2], width)};
}

xir::Shape HeadProduct::shape() const {
  return transposes_b ? xir::Shape{samples, heads, rows, columns}
                      : xir::Shape{samples, rows, heads * columns};
}

}  // namespace dpuforge
