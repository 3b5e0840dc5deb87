#include "support/clickhouse.h"

#include "support/reply.h"

#include <curl/curl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZOOKEEPER_JAR "/usr/share/java/zookeeper.jar"
#define LOGIN                                                                                      \
    "<networks><ip>127.0.0.0/8</ip></networks><access_management>1</access_management>"            \
    "<named_collection_control>1</named_collection_control>"

/* Small pools and no telemetry. Only the defaults that make a test wait are changed. */
static const char common_settings[] =
    "<logger><console>1</console><level>warning</level>"
    "<levels><DynamicQueryHandler>none</DynamicQueryHandler></levels></logger>"
    "<listen_host>127.0.0.1</listen_host>"
    "<send_crash_reports><enabled>false</enabled></send_crash_reports>"
    "<s3><use_environment_credentials>false</use_environment_credentials></s3>"
    "<background_schedule_pool_size>16</background_schedule_pool_size>"
    "<asynchronous_metrics_update_period_s>600</asynchronous_metrics_update_period_s>"
    "<memory_worker_period_ms>5000</memory_worker_period_ms>"
    "<merge_tree><initialization_retry_period>1</initialization_retry_period></merge_tree>"
    "<mlock_executable>false</mlock_executable>"
    "<database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>"
    "<profiles><default/></profiles><quotas><default/></quotas>"
    "<users><default><password/>" LOGIN "</default>"
    "<" CLICKHOUSE_USER "><password>" CLICKHOUSE_PASSWORD "</password>" LOGIN "</" CLICKHOUSE_USER
    "></users>";

static bool is_local(const char *version)
{
    return strcmp(version, "26.7") == 0;
}

static const char *library_of(const char *version)
{
    setenv("TRUEUP_CHDB", CHDB, 0);
    const char *variable =
        is_local(version) ? "TRUEUP_CHDB"
                          : textf("TRUEUP_TEST_CLICKHOUSE_%s", text_replace_all(version, ".", "_"));
    const char *path = getenv(variable);
    if (!path || access(path, R_OK) != 0)
        test_skip_all(
            textf("%s names no ClickHouse %s; scripts/test fetches it", variable, version));
    return path;
}

const char *clickhouse_version(void)
{
    const char *version = getenv("TRUEUP_TEST_CLICKHOUSE");
    version = version ? version : "25.8";
    library_of(version);
    return version;
}

size_t clickhouse_node_count(const clickhouse *c)
{
    return c->shards ? c->shards * c->replicas : 1;
}

/* The keeper comes first, and NULL last. */
static clickhouse_node *next_of(clickhouse *c, clickhouse_node *only, clickhouse_node *last)
{
    if (!last)
        return only ? only : c->shards ? &c->keeper : c->nodes;
    clickhouse_node *next = last == &c->keeper ? c->nodes : last + 1;
    return only || next == c->nodes + clickhouse_node_count(c) ? NULL : next;
}
#define EACH(node, c, only)                                                                        \
    for (clickhouse_node * (node) = NULL; ((node) = next_of(c, only, node));)

static const char *path_of(const clickhouse *c, const clickhouse_node *node, const char *ending)
{
    return node == &c->keeper ? textf("%s/keeper%s", c->folder, ending)
                              : textf("%s/%td%s", c->folder, node - c->nodes + 1, ending);
}

static void launch_keeper(clickhouse *c)
{
    const char *config = path_of(c, &c->keeper, ".cfg");
    if (access(ZOOKEEPER_JAR, R_OK) != 0)
        test_skip_all("there is no ZooKeeper; scripts/test installs libzookeeper-java");
    file_write(config, textf("tickTime=500\nmaxSessionTimeout=30000\ndataDir=%s\nclientPort=%d\n"
                             "clientPortAddress=127.0.0.1\nadmin.enableServer=false\n"
                             "forceSync=no\npreAllocSize=1024\n",
                             path_of(c, &c->keeper, ""), c->keeper.tcp_port));
    c->keeper.server = process_start(
        &(launch){WORDS("java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp",
                        ZOOKEEPER_JAR, "org.apache.zookeeper.server.ZooKeeperServerMain", config),
                  .output = path_of(c, &c->keeper, ".log")});
}

/* A node that is killed counts as active until its session in the keeper ends, here after 4 s. */
static const char *cluster_settings(const clickhouse *c, const clickhouse_node *node)
{
    size_t number = (size_t)(node - c->nodes);
    const char *shards = "";
    for (size_t i = 0; i < clickhouse_node_count(c); i++)
        shards =
            textf("%s%s<replica><host>127.0.0.1</host><port>%d</port></replica>%s", shards,
                  i % c->replicas ? "" : "<shard><internal_replication>true</internal_replication>",
                  c->nodes[i].tcp_port, (i + 1) % c->replicas ? "" : "</shard>");
    return textf(
        "<tcp_port>%d</tcp_port><interserver_http_port>%d</interserver_http_port>"
        "<interserver_http_host>127.0.0.1</interserver_http_host>"
        "<display_name>node%zu</display_name>"
        "<remote_servers><main>%s</main></remote_servers>"
        "<macros><cluster>main</cluster><shard>%zu</shard><replica>node%zu</replica></macros>"
        "<zookeeper><node><host>127.0.0.1</host><port>%d</port></node>"
        "<session_timeout_ms>4000</session_timeout_ms>"
        "<operation_timeout_ms>4000</operation_timeout_ms></zookeeper>"
        "<distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>",
        node->tcp_port, node->interserver_port, number + 1, shards, number / c->replicas + 1,
        number + 1, c->keeper.tcp_port);
}

static const char *server_settings(const clickhouse *c, const clickhouse_node *node)
{
    const char *folder = path_of(c, node, "");
    make_certificate("clickhouse");
    return textf("<path>%s/</path><http_port>%d</http_port><https_port>%d</https_port>"
                 "<openSSL><server><certificateFile>%s</certificateFile><privateKeyFile>%s"
                 "</privateKeyFile><verificationMode>none</verificationMode></server></openSSL>"
                 "<user_directories><users_xml><path>%s.xml</path></users_xml><local_directory>"
                 "<path>%s/access</path></local_directory></user_directories>%s",
                 folder, node->http_port, node->https_port, scratch("clickhouse.crt"),
                 scratch("clickhouse.key"), folder, folder,
                 c->shards ? cluster_settings(c, node) : "");
}

static void launch_node(clickhouse *c, clickhouse_node *node)
{
    const char *config = path_of(c, node, ".xml"), *library = library_of(c->version);
    const char *script = in_sources("tests/clickhouse/server.py");
    bool local = is_local(c->version);
    file_write(config, textf("<clickhouse>%s%s</clickhouse>\n", common_settings,
                             local ? textf("<users_config>%s</users_config>", config)
                                   : server_settings(c, node)));
    /* ClickHouse merges the files of this folder into its configuration. */
    mkdir(path_of(c, node, ".d"), 0700);
    file_write(path_of(c, node, ".d/more.xml"),
               textf("<clickhouse>%s</clickhouse>\n", c->settings ? c->settings : ""));
    const char *python = getenv("TRUEUP_TEST_PYTHON");
    node->server = process_start(
        &(launch){WORDS(python ? python : "python3", "-IS", script, local ? "local" : "server",
                        library, local ? path_of(c, node, "") : config,
                        local ? textf("%d", node->http_port) : NULL, config),
                  WORDS(textf("LD_PRELOAD=%s", built("tests/clickhouse/.libs/full-disk.so")),
                        textf("TRUEUP_TEST_FULL=%s", path_of(c, node, ".full")),
                        "AWS_EC2_METADATA_DISABLED=true"),
                  .folder = c->folder, .output = path_of(c, node, ".log")});
}

static void await_node(clickhouse *c, clickhouse_node *node)
{
    await_server(&node->server, node == &c->keeper ? node->tcp_port : node->http_port,
                 path_of(c, node, ".log"));
}

void clickhouse_start(clickhouse *c, clickhouse_node *only)
{
    bool is_new[CLICKHOUSE_MOST_NODES] = {0};
    if (c->shards && is_local(c->version))
        test_fail("ClickHouse %s cannot be part of a cluster here", c->version);
    mkdir(c->folder, 0700);
    EACH(node, c, NULL)
    if (!node->tcp_port)
        *node = (clickhouse_node){.http_port = free_port(),
                                  .https_port = free_port(),
                                  .tcp_port = free_port(),
                                  .interserver_port = free_port()};
    EACH(node, c, only)
    {
        if (process_runs(&node->server))
            continue;
        if (node == &c->keeper) {
            launch_keeper(c);
            await_node(c, node);
        } else {
            launch_node(c, node);
            is_new[node - c->nodes] = true;
        }
    }
    for (size_t i = 0; i < TU_COUNT(is_new); i++)
        if (is_new[i])
            await_node(c, &c->nodes[i]);
}

void clickhouse_kill(clickhouse *c, clickhouse_node *only)
{
    EACH(node, c, only)
    {
        process_end(&node->server, SIGKILL);
        node->is_frozen = false;
    }
}

void clickhouse_freeze(clickhouse *c, clickhouse_node *only, bool frozen)
{
    EACH(node, c, only)
    if (process_runs(&node->server))
        node->is_frozen = kill(node->server.pid, frozen ? SIGSTOP : SIGCONT) == 0 && frozen;
}

void clickhouse_wipe(clickhouse *c, clickhouse_node *only)
{
    clickhouse_kill(c, only);
    folder_remove(only ? path_of(c, only, "") : c->folder);
}

void clickhouse_fill_disk(clickhouse *c, clickhouse_node *only, bool full)
{
    EACH(node, c, only)
    {
        if (full)
            file_write(path_of(c, node, ".full"), "");
        else
            unlink(path_of(c, node, ".full"));
    }
}

bool clickhouse_answers(clickhouse_node *node)
{
    return process_runs(&node->server) && !node->is_frozen;
}

bool clickhouse_ask(const clickhouse_node *node, const char *database, const char *sql,
                    tu_buffer *reply)
{
    static CURL *curl;
    long status = 0;
    curl = curl ? curl : curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL,
                     textf("http://127.0.0.1:%d/?wait_end_of_query=1&max_query_size=16777216%s%s",
                           node->http_port, database ? "&database=" : "",
                           database ? database : ""));
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, sql);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, reply_append);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)patience_ms());
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (code != CURLE_OK)
        tu_buffer_printf(reply, "ClickHouse: %s", curl_easy_strerror(code));
    return code == CURLE_OK && status == 200;
}

static char *attempt(const clickhouse_node *node, const char *sql, bool *good)
{
    tu_buffer reply = {0};
    *good = clickhouse_ask(node, NULL, sql, &reply);
    char *text = textf("%s", tu_buffer_text(&reply));
    tu_buffer_free(&reply);
    return text;
}

/* Gives what keeps the node from having all rows of the other replicas, or NULL. */
static const char *sync_replicas(const clickhouse_node *node)
{
    bool good;
    char *rest =
        attempt(node,
                "SELECT concat('`', database, '`.`', replaceRegexpAll(table, '[`\\\\\\\\]', "
                "'\\\\\\\\\\\\0'), '`') FROM system.replicas WHERE is_readonly OR "
                "queue_size > 0 OR log_pointer <= log_max_index FORMAT TabSeparatedRaw",
                &good);
    while (good && rest && *rest) {
        const char *failure =
            attempt(node, textf("SYSTEM SYNC REPLICA %s LIGHTWEIGHT", strsep(&rest, "\n")), &good);
        if (!good)
            return failure;
    }
    return good ? NULL : rest;
}

void clickhouse_catch_up(clickhouse *c)
{
    const char *failure;
    bool good = c->shards;
    EACH(node, c, NULL)
    good &= clickhouse_answers(node);
    if (!good)
        return;
    /* Each node takes the queue of DDL in order. */
    for (patience p = {0};; patience_spend(&p, failure)) {
        failure = attempt(c->nodes, "DROP TABLE IF EXISTS default.nothing ON CLUSTER main", &good);
        if (good)
            break;
    }
    for (size_t i = 0; i < clickhouse_node_count(c); i++)
        for (patience p = {0}; (failure = sync_replicas(&c->nodes[i]));)
            patience_spend(&p, failure);
}
