/* Marks of PostgreSQL tables, as string literals. */
#ifndef TESTS_FUZZ_MARKS_H
#define TESTS_FUZZ_MARKS_H

#define COLUMN(number, name, type, more)                                                           \
    "{\"number\":" #number ",\"name\":\"" name "\",\"type\":" #type ",\"base\":" #type             \
    ",\"modifier\":-1,\"base_modifier\":-1" more "}"
#define KEY COLUMN(1, "id", 23, ",\"not_null\":true,\"primary\":0")
#define LEAF(oid, identity)                                                                        \
    "{\"oid\":" #oid ",\"file\":" #oid ",\"kind\":\"r\",\"persistence\":\"p\",\"covers\":[1],"     \
    "\"identity\":\"" identity "\"}"
#define TABLE(oid, slots, more, columns, leaves)                                                   \
    "{\"format\":1,\"oid\":" #oid ",\"space\":\"public\",\"name\":\"t" #oid "\",\"slots\":" #slots \
    ",\"feed\":{\"good\":true}" more ",\"columns\":[" columns "],\"leaves\":[" leaves "]}"

#endif
