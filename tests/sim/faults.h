/* The faults that a random schedule injects. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include "tests/sim/fault_schedule.h"

/* `checked` must be in the room. */
void faults_inject_random(fault_schedule *schedule, checked_member *checked);
void faults_end_partition(fault_schedule *schedule, checked_member *checked);

#endif
