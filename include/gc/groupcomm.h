/*
 * Everything a task needs. A driver program also includes <gc/driver.h>.
 *
 * Every public struct starts with struct_size, which the caller sets to the struct's sizeof.
 * Fields left zero take their defaults. Names are at most GC_NAME_MAX bytes.
 */
#ifndef GROUPCOMM_GROUPCOMM_H
#define GROUPCOMM_GROUPCOMM_H

#include <gc/clock.h>
#include <gc/codec.h>
#include <gc/collective.h>
#include <gc/group.h>
#include <gc/log.h>
#include <gc/memory.h>
#include <gc/message.h>
#include <gc/op.h>
#include <gc/operator.h>
#include <gc/prepared.h>
#include <gc/profile.h>
#include <gc/status.h>
#include <gc/task.h>
#include <gc/type.h>
#include <gc/version.h>

#endif
