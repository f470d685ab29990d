/* Linkage of the public API. */
#ifndef GROUPCOMM_EXPORT_H
#define GROUPCOMM_EXPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GC_EXPORT __attribute__((visibility("default")))

/*
 * Follows the last field of a struct that was released with padding at its end. A program leaves
 * anything there, so this makes a later field start past it. It takes no initialiser.
 */
/* clang-format off */
#define GC_SKIP_PADDING size_t : 0
/* clang-format on */

#ifdef __cplusplus
#define GC_BEGIN_DECLS extern "C" {
#define GC_END_DECLS }
#else
#define GC_BEGIN_DECLS
#define GC_END_DECLS
#endif

#endif
