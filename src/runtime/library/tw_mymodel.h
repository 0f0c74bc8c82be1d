/* The C interface of the model "mymodel". Tilewright wrote this file. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These types are the same for every exported model. */
#ifndef TW_EXPORT_FORMAT
#define TW_EXPORT_FORMAT 1
#define TW_MAX_RANK 32

typedef enum TwStatus {
  TW_OK = 0,
  TW_INVALID_ARGUMENT = 1,
  TW_OUT_OF_MEMORY = 2,
  TW_BAD_WEIGHTS = 3,
  TW_UNSUPPORTED_CPU = 4
} TwStatus;

/* A call that fails says why here. Pass NULL to go without. */
typedef struct TwError {
  char message[1024];
} TwError;

/* The low byte is the width in bits. */
typedef enum TwType {
  TW_BOOL = 0x008,
  TW_INT8 = 0x108,
  TW_INT16 = 0x110,
  TW_INT32 = 0x120,
  TW_INT64 = 0x140,
  TW_UINT8 = 0x208,
  TW_UINT16 = 0x210,
  TW_UINT32 = 0x220,
  TW_UINT64 = 0x240,
  TW_FLOAT16 = 0x310,
  TW_FLOAT32 = 0x320,
  TW_FLOAT64 = 0x340,
  TW_BFLOAT16 = 0x410,
  TW_FLOAT8_E4M3FN = 0x508,
  TW_FLOAT8_E4M3FNUZ = 0x608,
  TW_FLOAT8_E5M2 = 0x708,
  TW_FLOAT8_E5M2FNUZ = 0x808,
  /* Each element takes a byte, and lies in its low half. */
  TW_INT4 = 0x104,
  TW_UINT4 = 0x204
} TwType;

/* A dense row-major array. A kernel's scalar is an array of rank 0. */
typedef struct TwArray {
  void* data;
  TwType type;
  int32_t rank;
  int64_t dims[TW_MAX_RANK];
} TwArray;

/* Returns -1 if the rank or an extent is out of range. */
static inline int64_t tw_bytes_of(const TwArray* array) {
  int64_t bytes = ((array->type & 0xff) + 7) / 8;
  int is_empty = 0;
  if (array->rank < 0 || array->rank > TW_MAX_RANK || bytes == 0) return -1;
  for (int32_t axis = 0; axis < array->rank; ++axis) {
    const int64_t extent = array->dims[axis];
    if (extent < 0 || extent > (INT64_C(1) << 46) / bytes) return -1;
    if (extent == 0) is_empty = 1;
    if (extent > 0) bytes *= extent;
  }
  return is_empty ? 0 : bytes;
}

/* An input or an output, as the model declares it. */
typedef struct TwValue {
  const char* name;
  TwType type;
  int32_t rank;
  /* An open extent is -1, and has a name or a formula in dim_names. */
  const int64_t* dims;
  const char* const* dim_names;
  /* Whether it is an input that a kernel writes to. */
  int64_t is_written;
} TwValue;

/* A kernel has no outputs: all of its parameters are inputs, and it writes to some. */
typedef struct TwInfo {
  int64_t format;
  const char* name;
  int64_t input_count;
  const TwValue* inputs;
  int64_t output_count;
  const TwValue* outputs;
} TwInfo;

/* Start it as all zeros. */
typedef struct TwOptions {
  /* How many threads share a run, the caller included. With 0, as many as can run at once. */
  int64_t threads;
  /* If set, the library starts no threads, and hands its work to this function. That must call
     job(argument, i) once for each i below count, in any order and on any threads, and return
     when all those calls have. */
  void (*parallel_for)(void* pool, void (*job)(void* argument, int64_t i), void* argument,
                       int64_t count);
  void* pool;
} TwOptions;
#endif

/* The weights and the threads. Any number of contexts may share them. */
typedef struct tw_mymodel tw_mymodel;

/* Checks the CPU and maps the weights file, which must not be written to while it is loaded.
   The options may be NULL, and so may the path of a model without weights. */
TwStatus tw_mymodel_load(const char* weights_path, const TwOptions* options, tw_mymodel** model,
                         TwError* error);
/* Destroy the model's contexts first. */
void tw_mymodel_unload(tw_mymodel* model);
/* The target whose code was picked for this CPU. */
const char* tw_mymodel_target(const tw_mymodel* model);

/* The working memory of one run at a time. It grows to the largest run, and is kept. */
typedef struct tw_mymodel_context tw_mymodel_context;

const TwInfo* tw_mymodel_info(void);

TwStatus tw_mymodel_create_context(tw_mymodel* model, tw_mymodel_context** context, TwError* error);
void tw_mymodel_destroy_context(tw_mymodel_context* context);

/* Takes one array per input and per output, in the order of tw_mymodel_info().

   An output whose data is NULL is filled in, with memory that the context owns. That lasts until
   the context's next run, which may take it as an input, or as an output to fill in again. Any
   other output must have the right type and shape already. */
TwStatus tw_mymodel_run(tw_mymodel_context* context, const TwArray* inputs, TwArray* outputs,
                        TwError* error);

#ifdef __cplusplus
}
#endif
