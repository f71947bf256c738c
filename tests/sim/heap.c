/* Heap accounting and allocation fault injection, through the linker's --wrap. */
#include "tests/sim/sim_internal.h"

#include <malloc.h>
#include <stdlib.h>

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void __real_free(void *memory);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void __wrap_free(void *memory);

static int64_t heap_bytes;
static uint64_t allocation_count, failing_allocation;

static bool may_allocate(void) {
    return ++allocation_count != failing_allocation;
}

static void *track_allocation(void *memory) {
    heap_bytes += (int64_t)malloc_usable_size(memory);
    return memory;
}

void *__wrap_malloc(size_t size) {
    return may_allocate() ? track_allocation(__real_malloc(size)) : NULL;
}

void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate() ? track_allocation(__real_calloc(count, size)) : NULL;
}

void *__wrap_realloc(void *memory, size_t size) {
    if (!may_allocate()) return NULL;
    heap_bytes -= (int64_t)malloc_usable_size(memory);
    return track_allocation(sim_realloc(memory, size));
}

void __wrap_free(void *memory) {
    heap_bytes -= (int64_t)malloc_usable_size(memory);
    __real_free(memory);
}

int64_t sim_get_heap_bytes(void) {
    return heap_bytes;
}

uint64_t sim_get_allocation_count(void) {
    return allocation_count;
}

void sim_fail_allocation(uint64_t number) {
    failing_allocation = number;
}

void *sim_realloc(void *memory, size_t size) {
    memory = __real_realloc(memory, size);
    if (!memory) abort();
    return memory;
}

void *sim_grow_array(void *array, size_t count, size_t element_size) {
    const bool is_full = (count & (count - 1)) == 0;
    return is_full ? sim_realloc(array, (2 * count + 1) * element_size) : array;
}

void sim_free_memory(void *memory) {
    __real_free(memory);
}
