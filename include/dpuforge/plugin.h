/* The C interface through which a shared library gives dpuforge the kernels of custom operators.
 * It is installed as <dpuforge/plugin.h>. A plugin links nothing of dpuforge's, and one that was
 * built for this version keeps loading in later releases.
 *
 * Tensors are dense and row-major, in the layout that the operator has in the source model. */
#ifndef DPUFORGE_PLUGIN_H_
#define DPUFORGE_PLUGIN_H_

/* NOLINTBEGIN: this is C. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DPUFORGE_PLUGIN_VERSION 1
#define DPUFORGE_MAX_RANK 16

/* As the first extent of every output, `infer` may give this for a number of rows that depends on
 * the data. `run` then finds the bound in `outputs[0].shape[0]`, and leaves the count there. The
 * inputs of such an operator may have fewer rows in `run` than in `create`. */
#define DPUFORGE_UP_TO(rows) (-(rows))

enum {
  DPUFORGE_FLOAT32,
  DPUFORGE_INT64,
  DPUFORGE_INT32,
  DPUFORGE_INT16,
  DPUFORGE_INT8,
  DPUFORGE_UINT8,
  DPUFORGE_BOOL /* One byte: 0 or 1. */
};

typedef struct dpuforge_tensor {
  int32_t type;
  int32_t rank; /* It may be 0. */
  int32_t shape[DPUFORGE_MAX_RANK];
  int64_t elements;
  void* data; /* Null except in `run`. Inputs must not be written. */
} dpuforge_tensor;

/* A number is a list of one, and a boolean is 0 or 1. An argument that is None has no attribute. */
typedef struct dpuforge_attribute {
  const char* name;
  int32_t count;
  const double* reals;
  const int64_t* integers; /* The same numbers, rounded towards 0. */
  const char* text;        /* Null unless it is a string. */
} dpuforge_attribute;

/* It is valid until the function that gets it returns. */
typedef struct dpuforge_call {
  const char* type;
  int32_t input_count;
  int32_t output_count;
  int32_t attribute_count;
  const dpuforge_tensor* inputs;
  dpuforge_tensor* outputs;
  const dpuforge_attribute* attributes;
} dpuforge_call;

/* Each function returns null, or a message that says what is wrong. The message must stay valid
 * until the next call on the same thread. Only `run` is required. */
typedef struct dpuforge_op {
  const char* type;
  /* Fills the outputs. Calls with one `state` never overlap; calls with different ones may. */
  const char* (*run)(const dpuforge_call* call, void* state);
  /* Called when a model is loaded, for each use of the operator: check it, and set `*state`. */
  const char* (*create)(const dpuforge_call* call, void** state);
  void (*destroy)(void* state);
  /* Sets the type, rank and shape of each output, for a source model that does not record them. */
  const char* (*infer)(const dpuforge_call* call);
} dpuforge_op;

typedef struct dpuforge_plugin {
  int32_t version; /* DPUFORGE_PLUGIN_VERSION */
  int32_t op_count;
  const dpuforge_op* ops;
} dpuforge_plugin;

/* The one function that a plugin defines. What it returns lives as long as the process. */
__attribute__((visibility("default"))) const dpuforge_plugin* dpuforge_plugin_entry(void);

/* Null if the call has no such attribute. */
static inline const dpuforge_attribute* dpuforge_find_attribute(const dpuforge_call* call,
                                                                const char* name) {
  for (int32_t i = 0; i < call->attribute_count; ++i) {
    if (__builtin_strcmp(call->attributes[i].name, name) == 0) return &call->attributes[i];
  }
  return 0;
}

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
