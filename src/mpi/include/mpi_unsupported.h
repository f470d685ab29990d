/*
 * The calls that groupcomm does not offer. Each fails with MPI_ERR_UNSUPPORTED_OPERATION. Whoever
 * includes this table defines GROUPCOMM_UNSUPPORTED(name, parameters...).
 */

/* Windows. */
GROUPCOMM_UNSUPPORTED(MPI_Accumulate, const void *origin_addr, int origin_count,
                      MPI_Datatype origin_datatype, int target_rank, MPI_Aint target_disp,
                      int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Compare_and_swap, const void *origin_addr, const void *compare_addr,
                      void *result_addr, MPI_Datatype datatype, int target_rank,
                      MPI_Aint target_disp, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Fetch_and_op, const void *origin_addr, void *result_addr,
                      MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Op op,
                      MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Get, void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                      int target_rank, MPI_Aint target_disp, int target_count,
                      MPI_Datatype target_datatype, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Get_accumulate, const void *origin_addr, int origin_count,
                      MPI_Datatype origin_datatype, void *result_addr, int result_count,
                      MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                      int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Put, const void *origin_addr, int origin_count,
                      MPI_Datatype origin_datatype, int target_rank, MPI_Aint target_disp,
                      int target_count, MPI_Datatype target_datatype, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Raccumulate, const void *origin_addr, int origin_count,
                      MPI_Datatype origin_datatype, int target_rank, MPI_Aint target_disp,
                      int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win,
                      MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Rget, void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                      int target_rank, MPI_Aint target_disp, int target_count,
                      MPI_Datatype target_datatype, MPI_Win win, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Rget_accumulate, const void *origin_addr, int origin_count,
                      MPI_Datatype origin_datatype, void *result_addr, int result_count,
                      MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                      int target_count, MPI_Datatype target_datatype, MPI_Op op, MPI_Win win,
                      MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Rput, const void *origin_addr, int origin_count,
                      MPI_Datatype origin_datatype, int target_rank, MPI_Aint target_disp,
                      int target_count, MPI_Datatype target_datatype, MPI_Win win,
                      MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Win_allocate, MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm,
                      void *baseptr, MPI_Win *win);
GROUPCOMM_UNSUPPORTED(MPI_Win_allocate_shared, MPI_Aint size, int disp_unit, MPI_Info info,
                      MPI_Comm comm, void *baseptr, MPI_Win *win);
GROUPCOMM_UNSUPPORTED(MPI_Win_attach, MPI_Win win, void *base, MPI_Aint size);
GROUPCOMM_UNSUPPORTED(MPI_Win_call_errhandler, MPI_Win win, int errorcode);
GROUPCOMM_UNSUPPORTED(MPI_Win_complete, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_create, void *base, MPI_Aint size, int disp_unit, MPI_Info info,
                      MPI_Comm comm, MPI_Win *win);
GROUPCOMM_UNSUPPORTED(MPI_Win_create_dynamic, MPI_Info info, MPI_Comm comm, MPI_Win *win);
GROUPCOMM_UNSUPPORTED(MPI_Win_create_errhandler, MPI_Win_errhandler_function *win_errhandler_fn,
                      MPI_Errhandler *errhandler);
GROUPCOMM_UNSUPPORTED(MPI_Win_create_keyval, MPI_Win_copy_attr_function *win_copy_attr_fn,
                      MPI_Win_delete_attr_function *win_delete_attr_fn, int *win_keyval,
                      void *extra_state);
GROUPCOMM_UNSUPPORTED(MPI_Win_delete_attr, MPI_Win win, int win_keyval);
GROUPCOMM_UNSUPPORTED(MPI_Win_detach, MPI_Win win, const void *base);
GROUPCOMM_UNSUPPORTED(MPI_Win_fence, int assert, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_flush, int rank, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_flush_all, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_flush_local, int rank, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_flush_local_all, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_free, MPI_Win *win);
GROUPCOMM_UNSUPPORTED(MPI_Win_free_keyval, int *win_keyval);
GROUPCOMM_UNSUPPORTED(MPI_Win_get_attr, MPI_Win win, int win_keyval, void *attribute_val,
                      int *flag);
GROUPCOMM_UNSUPPORTED(MPI_Win_get_errhandler, MPI_Win win, MPI_Errhandler *errhandler);
GROUPCOMM_UNSUPPORTED(MPI_Win_get_group, MPI_Win win, MPI_Group *group);
GROUPCOMM_UNSUPPORTED(MPI_Win_get_info, MPI_Win win, MPI_Info *info_used);
GROUPCOMM_UNSUPPORTED(MPI_Win_get_name, MPI_Win win, char *win_name, int *resultlen);
GROUPCOMM_UNSUPPORTED(MPI_Win_lock, int lock_type, int rank, int assert, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_lock_all, int assert, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_post, MPI_Group group, int assert, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_set_attr, MPI_Win win, int win_keyval, void *attribute_val);
GROUPCOMM_UNSUPPORTED(MPI_Win_set_errhandler, MPI_Win win, MPI_Errhandler errhandler);
GROUPCOMM_UNSUPPORTED(MPI_Win_set_info, MPI_Win win, MPI_Info info);
GROUPCOMM_UNSUPPORTED(MPI_Win_set_name, MPI_Win win, const char *win_name);
GROUPCOMM_UNSUPPORTED(MPI_Win_shared_query, MPI_Win win, int rank, MPI_Aint *size, int *disp_unit,
                      void *baseptr);
GROUPCOMM_UNSUPPORTED(MPI_Win_start, MPI_Group group, int assert, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_sync, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_test, MPI_Win win, int *flag);
GROUPCOMM_UNSUPPORTED(MPI_Win_unlock, int rank, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_unlock_all, MPI_Win win);
GROUPCOMM_UNSUPPORTED(MPI_Win_wait, MPI_Win win);

/* Files, and their portable representation of data. */
GROUPCOMM_UNSUPPORTED(MPI_File_call_errhandler, MPI_File fh, int errorcode);
GROUPCOMM_UNSUPPORTED(MPI_File_close, MPI_File *fh);
GROUPCOMM_UNSUPPORTED(MPI_File_create_errhandler, MPI_File_errhandler_function *file_errhandler_fn,
                      MPI_Errhandler *errhandler);
GROUPCOMM_UNSUPPORTED(MPI_File_delete, const char *filename, MPI_Info info);
GROUPCOMM_UNSUPPORTED(MPI_File_get_amode, MPI_File fh, int *amode);
GROUPCOMM_UNSUPPORTED(MPI_File_get_atomicity, MPI_File fh, int *flag);
GROUPCOMM_UNSUPPORTED(MPI_File_get_byte_offset, MPI_File fh, MPI_Offset offset, MPI_Offset *disp);
GROUPCOMM_UNSUPPORTED(MPI_File_get_errhandler, MPI_File file, MPI_Errhandler *errhandler);
GROUPCOMM_UNSUPPORTED(MPI_File_get_group, MPI_File fh, MPI_Group *group);
GROUPCOMM_UNSUPPORTED(MPI_File_get_info, MPI_File fh, MPI_Info *info_used);
GROUPCOMM_UNSUPPORTED(MPI_File_get_position, MPI_File fh, MPI_Offset *offset);
GROUPCOMM_UNSUPPORTED(MPI_File_get_position_shared, MPI_File fh, MPI_Offset *offset);
GROUPCOMM_UNSUPPORTED(MPI_File_get_size, MPI_File fh, MPI_Offset *size);
GROUPCOMM_UNSUPPORTED(MPI_File_get_type_extent, MPI_File fh, MPI_Datatype datatype,
                      MPI_Aint *extent);
GROUPCOMM_UNSUPPORTED(MPI_File_get_view, MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype,
                      MPI_Datatype *filetype, char *datarep);
GROUPCOMM_UNSUPPORTED(MPI_File_iread, MPI_File fh, void *buf, int count, MPI_Datatype datatype,
                      MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_File_iread_at, MPI_File fh, MPI_Offset offset, void *buf, int count,
                      MPI_Datatype datatype, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_File_iread_shared, MPI_File fh, void *buf, int count,
                      MPI_Datatype datatype, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_File_iwrite, MPI_File fh, const void *buf, int count,
                      MPI_Datatype datatype, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_File_iwrite_at, MPI_File fh, MPI_Offset offset, const void *buf,
                      int count, MPI_Datatype datatype, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_File_iwrite_shared, MPI_File fh, const void *buf, int count,
                      MPI_Datatype datatype, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_File_open, MPI_Comm comm, const char *filename, int amode, MPI_Info info,
                      MPI_File *fh);
GROUPCOMM_UNSUPPORTED(MPI_File_preallocate, MPI_File fh, MPI_Offset size);
GROUPCOMM_UNSUPPORTED(MPI_File_read, MPI_File fh, void *buf, int count, MPI_Datatype datatype,
                      MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_read_all, MPI_File fh, void *buf, int count, MPI_Datatype datatype,
                      MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_read_all_begin, MPI_File fh, void *buf, int count,
                      MPI_Datatype datatype);
GROUPCOMM_UNSUPPORTED(MPI_File_read_all_end, MPI_File fh, void *buf, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_read_at, MPI_File fh, MPI_Offset offset, void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_read_at_all, MPI_File fh, MPI_Offset offset, void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_read_at_all_begin, MPI_File fh, MPI_Offset offset, void *buf,
                      int count, MPI_Datatype datatype);
GROUPCOMM_UNSUPPORTED(MPI_File_read_at_all_end, MPI_File fh, void *buf, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_read_ordered, MPI_File fh, void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_read_ordered_begin, MPI_File fh, void *buf, int count,
                      MPI_Datatype datatype);
GROUPCOMM_UNSUPPORTED(MPI_File_read_ordered_end, MPI_File fh, void *buf, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_read_shared, MPI_File fh, void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_seek, MPI_File fh, MPI_Offset offset, int whence);
GROUPCOMM_UNSUPPORTED(MPI_File_seek_shared, MPI_File fh, MPI_Offset offset, int whence);
GROUPCOMM_UNSUPPORTED(MPI_File_set_atomicity, MPI_File fh, int flag);
GROUPCOMM_UNSUPPORTED(MPI_File_set_errhandler, MPI_File file, MPI_Errhandler errhandler);
GROUPCOMM_UNSUPPORTED(MPI_File_set_info, MPI_File fh, MPI_Info info);
GROUPCOMM_UNSUPPORTED(MPI_File_set_size, MPI_File fh, MPI_Offset size);
GROUPCOMM_UNSUPPORTED(MPI_File_set_view, MPI_File fh, MPI_Offset disp, MPI_Datatype etype,
                      MPI_Datatype filetype, const char *datarep, MPI_Info info);
GROUPCOMM_UNSUPPORTED(MPI_File_sync, MPI_File fh);
GROUPCOMM_UNSUPPORTED(MPI_File_write, MPI_File fh, const void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_write_all, MPI_File fh, const void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_write_all_begin, MPI_File fh, const void *buf, int count,
                      MPI_Datatype datatype);
GROUPCOMM_UNSUPPORTED(MPI_File_write_all_end, MPI_File fh, const void *buf, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_write_at, MPI_File fh, MPI_Offset offset, const void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_write_at_all, MPI_File fh, MPI_Offset offset, const void *buf,
                      int count, MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_write_at_all_begin, MPI_File fh, MPI_Offset offset, const void *buf,
                      int count, MPI_Datatype datatype);
GROUPCOMM_UNSUPPORTED(MPI_File_write_at_all_end, MPI_File fh, const void *buf, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_write_ordered, MPI_File fh, const void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_write_ordered_begin, MPI_File fh, const void *buf, int count,
                      MPI_Datatype datatype);
GROUPCOMM_UNSUPPORTED(MPI_File_write_ordered_end, MPI_File fh, const void *buf, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_File_write_shared, MPI_File fh, const void *buf, int count,
                      MPI_Datatype datatype, MPI_Status *status);
GROUPCOMM_UNSUPPORTED(MPI_Pack_external, const char *datarep, const void *inbuf, int incount,
                      MPI_Datatype datatype, void *outbuf, MPI_Aint outsize, MPI_Aint *position);
GROUPCOMM_UNSUPPORTED(MPI_Pack_external_size, const char *datarep, int incount,
                      MPI_Datatype datatype, MPI_Aint *size);
GROUPCOMM_UNSUPPORTED(MPI_Register_datarep, const char *datarep,
                      MPI_Datarep_conversion_function *read_conversion_fn,
                      MPI_Datarep_conversion_function *write_conversion_fn,
                      MPI_Datarep_extent_function *dtype_file_extent_fn, void *extra_state);
GROUPCOMM_UNSUPPORTED(MPI_Unpack_external, const char datarep[], const void *inbuf, MPI_Aint insize,
                      MPI_Aint *position, void *outbuf, int outcount, MPI_Datatype datatype);

/* Spawning and ports. */
GROUPCOMM_UNSUPPORTED(MPI_Close_port, const char *port_name);
GROUPCOMM_UNSUPPORTED(MPI_Comm_accept, const char *port_name, MPI_Info info, int root,
                      MPI_Comm comm, MPI_Comm *newcomm);
GROUPCOMM_UNSUPPORTED(MPI_Comm_connect, const char *port_name, MPI_Info info, int root,
                      MPI_Comm comm, MPI_Comm *newcomm);
GROUPCOMM_UNSUPPORTED(MPI_Comm_join, int fd, MPI_Comm *intercomm);
GROUPCOMM_UNSUPPORTED(MPI_Comm_spawn, const char *command, char *argv[], int maxprocs,
                      MPI_Info info, int root, MPI_Comm comm, MPI_Comm *intercomm, int *errcodes);
GROUPCOMM_UNSUPPORTED(MPI_Comm_spawn_multiple, int count, char *commands[], char **argv[],
                      const int maxprocs[], const MPI_Info info[], int root, MPI_Comm comm,
                      MPI_Comm *intercomm, int *errcodes);
GROUPCOMM_UNSUPPORTED(MPI_Lookup_name, const char *service_name, MPI_Info info, char *port_name);
GROUPCOMM_UNSUPPORTED(MPI_Open_port, MPI_Info info, char *port_name);
GROUPCOMM_UNSUPPORTED(MPI_Publish_name, const char *service_name, MPI_Info info,
                      const char *port_name);
GROUPCOMM_UNSUPPORTED(MPI_Unpublish_name, const char *service_name, MPI_Info info,
                      const char *port_name);

/* Intercommunicators. */
GROUPCOMM_UNSUPPORTED(MPI_Comm_remote_group, MPI_Comm comm, MPI_Group *group);
GROUPCOMM_UNSUPPORTED(MPI_Comm_remote_size, MPI_Comm comm, int *size);
GROUPCOMM_UNSUPPORTED(MPI_Intercomm_create, MPI_Comm comm, int local_leader, MPI_Comm peer_comm,
                      int remote_leader, int tag, MPI_Comm *newintercomm);
GROUPCOMM_UNSUPPORTED(MPI_Intercomm_merge, MPI_Comm comm, int high, MPI_Comm *newintracomm);

/* Graph topologies and neighbourhood collectives. */
GROUPCOMM_UNSUPPORTED(MPI_Dist_graph_create, MPI_Comm comm, int n, const int sources[],
                      const int degrees[], const int destinations[], const int *weights,
                      MPI_Info info, int reorder, MPI_Comm *comm_dist_graph);
GROUPCOMM_UNSUPPORTED(MPI_Dist_graph_create_adjacent, MPI_Comm comm, int indegree,
                      const int sources[], const int *sourceweights, int outdegree,
                      const int destinations[], const int *destweights, MPI_Info info, int reorder,
                      MPI_Comm *comm_dist_graph);
GROUPCOMM_UNSUPPORTED(MPI_Dist_graph_neighbors, MPI_Comm comm, int maxindegree, int sources[],
                      int *sourceweights, int maxoutdegree, int destinations[], int *destweights);
GROUPCOMM_UNSUPPORTED(MPI_Dist_graph_neighbors_count, MPI_Comm comm, int *indegree, int *outdegree,
                      int *weighted);
GROUPCOMM_UNSUPPORTED(MPI_Graph_create, MPI_Comm comm, int nnodes, const int indx[],
                      const int edges[], int reorder, MPI_Comm *comm_graph);
GROUPCOMM_UNSUPPORTED(MPI_Graph_get, MPI_Comm comm, int maxindex, int maxedges, int indx[],
                      int edges[]);
GROUPCOMM_UNSUPPORTED(MPI_Graph_map, MPI_Comm comm, int nnodes, const int indx[], const int edges[],
                      int *newrank);
GROUPCOMM_UNSUPPORTED(MPI_Graph_neighbors, MPI_Comm comm, int rank, int maxneighbors,
                      int neighbors[]);
GROUPCOMM_UNSUPPORTED(MPI_Graph_neighbors_count, MPI_Comm comm, int rank, int *nneighbors);
GROUPCOMM_UNSUPPORTED(MPI_Graphdims_get, MPI_Comm comm, int *nnodes, int *nedges);
GROUPCOMM_UNSUPPORTED(MPI_Ineighbor_allgather, const void *sendbuf, int sendcount,
                      MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                      MPI_Comm comm, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Ineighbor_allgatherv, const void *sendbuf, int sendcount,
                      MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                      const int displs[], MPI_Datatype recvtype, MPI_Comm comm,
                      MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Ineighbor_alltoall, const void *sendbuf, int sendcount,
                      MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                      MPI_Comm comm, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Ineighbor_alltoallv, const void *sendbuf, const int sendcounts[],
                      const int sdispls[], MPI_Datatype sendtype, void *recvbuf,
                      const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
                      MPI_Comm comm, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Ineighbor_alltoallw, const void *sendbuf, const int sendcounts[],
                      const MPI_Aint sdispls[], const MPI_Datatype sendtypes[], void *recvbuf,
                      const int recvcounts[], const MPI_Aint rdispls[],
                      const MPI_Datatype recvtypes[], MPI_Comm comm, MPI_Request *request);
GROUPCOMM_UNSUPPORTED(MPI_Neighbor_allgather, const void *sendbuf, int sendcount,
                      MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                      MPI_Comm comm);
GROUPCOMM_UNSUPPORTED(MPI_Neighbor_allgatherv, const void *sendbuf, int sendcount,
                      MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                      const int displs[], MPI_Datatype recvtype, MPI_Comm comm);
GROUPCOMM_UNSUPPORTED(MPI_Neighbor_alltoall, const void *sendbuf, int sendcount,
                      MPI_Datatype sendtype, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                      MPI_Comm comm);
GROUPCOMM_UNSUPPORTED(MPI_Neighbor_alltoallv, const void *sendbuf, const int sendcounts[],
                      const int sdispls[], MPI_Datatype sendtype, void *recvbuf,
                      const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
                      MPI_Comm comm);
GROUPCOMM_UNSUPPORTED(MPI_Neighbor_alltoallw, const void *sendbuf, const int sendcounts[],
                      const MPI_Aint sdispls[], const MPI_Datatype sendtypes[], void *recvbuf,
                      const int recvcounts[], const MPI_Aint rdispls[],
                      const MPI_Datatype recvtypes[], MPI_Comm comm);

/* The non-blocking agreement of ULFM. */
GROUPCOMM_UNSUPPORTED(MPIX_Comm_iagree, MPI_Comm comm, int *flag, MPI_Request *request);

/* Generalised requests. */
GROUPCOMM_UNSUPPORTED(MPI_Grequest_complete, MPI_Request request);
GROUPCOMM_UNSUPPORTED(MPI_Grequest_start, MPI_Grequest_query_function *query_fn,
                      MPI_Grequest_free_function *free_fn, MPI_Grequest_cancel_function *cancel_fn,
                      void *extra_state, MPI_Request *request);
