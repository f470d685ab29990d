/* The version of these headers. gc_version() gives that of the library that was loaded. */
#ifndef GROUPCOMM_VERSION_H
#define GROUPCOMM_VERSION_H

/* The build and the Python package read the version from here. */
#define GROUPCOMM_VERSION_MAJOR 0
#define GROUPCOMM_VERSION_MINOR 2
#define GROUPCOMM_VERSION_PATCH 0

/** For use in #if. Release 0.1 lacks these macros. */
#define GROUPCOMM_VERSION_AT_LEAST(major, minor, patch)                                            \
    (GROUPCOMM_VERSION_MAJOR * 1000000 + GROUPCOMM_VERSION_MINOR * 1000 +                          \
         GROUPCOMM_VERSION_PATCH >=                                                                \
     1000000 * (major) + 1000 * (minor) + (patch))

#endif
