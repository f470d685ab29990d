/* What a program hangs on a communicator or a datatype: attributes, and a name. */
#ifndef GC_MPI_ATTRIBUTE_H
#define GC_MPI_ATTRIBUTE_H

/* A list, newest first. NULL is the empty one. */
typedef struct mpi_attribute mpi_attribute;

/* These run the keys' callbacks, which are told that `owner` has the attributes. */
int attributes_copy(mpi_attribute *const *from, int owner, mpi_attribute **to);
int attributes_clear(mpi_attribute **list, int owner);

/* `own` has room for MPI_MAX_OBJECT_NAME bytes. */
int name_set(char *own, const char *name);
int name_get(const char *own, char *name, int *resultlen);

#endif
