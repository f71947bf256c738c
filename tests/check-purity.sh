#!/bin/sh
# Fails if the given objects have writable globals or use a socket, clock, thread or random source,
# if the client and the server include each other, or if library code uses a compiler extension
# outside portability.h.
set -eu

memory='mem(chr|cmp|cpy|move|set)|bcmp|malloc|calloc|realloc|free|qsort'
text='str(n?len|n?cmp|n?casecmp|r?chr|c?spn|n?cpy|toul|str)|v?snprintf|inet_ntop'
compiler='_GLOBAL_OFFSET_TABLE_|__stack_chk_fail|__[a-z]+_chk|__popcount[sd]i2'
sodium='crypto_[a-z0-9_]+|sodium_(memzero|memcmp|is_zero|bin2[a-z0-9]+|[a-z0-9]+2bin)'

faults=$(
    nm -A --undefined-only "$@" |
        grep -vE " (bt_[a-z0-9_]+|baton_[a-z_]+|$memory|$text|$compiler|$sodium)\$" || true
    nm -A --undefined-only "$@" | grep -E ' (bt_os_.*|crypto_.*(keygen|keypair))$' || true
    nm -A --format=sysv --defined-only "$@" | grep -E '\|(\.t?bss|\.t?data|\*COM\*)' |
        grep -v '|\.data\.rel\.ro' || true
    grep -rnE --include='*.[ch]' '__(builtin_|asm__|attribute__|BYTE_ORDER__)|stdatomic' \
        common client/core client/transport client/lib server/core server/io server/embed |
        grep -vE '^common/(base/portability|include/baton_(result|bytes))\.h' || true
    grep -rnE '#include "server/' client common || true
    grep -rnE '#include ["<](client/|baton\.h)' server common || true
)
[ -z "$faults" ] || {
    printf 'Not pure:\n%s\n' "$faults"
    exit 1
}
