/** What a server's variables must be. */

/** As `SHOW VARIABLES` gives them. A server lacks those of other products, versions and plugins. */
export type Variables = Readonly<Partial<Record<(typeof variableNames)[number], string>>>

export const variableNames = [
  "autocommit",
  "binlog_format",
  "character_set_connection",
  "character_set_results",
  "completion_type",
  "disabled_storage_engines",
  "enforce_storage_engine",
  "group_replication_group_name",
  "group_replication_single_primary_mode",
  "innodb_flush_log_at_trx_commit",
  "innodb_page_size",
  "log_bin",
  "max_allowed_packet",
  "max_sort_length",
  "sql_mode",
  "sql_safe_updates",
  "sync_binlog",
  "transaction_isolation",
  "tx_isolation",
  "unique_checks",
  "version",
  "wsrep_on",
  "wsrep_provider"
] as const

/** Whether something is wrong, and what to say if it is. */
type Rule = readonly [isBroken: boolean, problem: string]

const broken = (rules: ReadonlyArray<Rule>): Array<string> =>
  rules.filter(([isBroken]) => isBroken).map(([, problem]) => problem)

export const isMariaDb = ({ version = "" }: Variables): boolean => version.includes("MariaDB")

/** These are the first versions with `json_table`. */
const versionRule = (variables: Variables): Rule => {
  const [product, oldest] = isMariaDb(variables) ? ["MariaDB", "10.6"] : ["MySQL", "8.0.4"]
  const { version = "" } = variables
  return [
    version.localeCompare(oldest, "en", { numeric: true }) < 0,
    `the version must be ${product} ${oldest} or later, and is ${version}`
  ]
}

/**
 * Where several nodes take writes, a lock holds on its own node only, and a read can miss what another node has
 * committed. Galera can also abort a commit without an error. No node can tell whether the others are written to.
 */
const clusterRules = (variables: Variables): Array<Rule> => [
  [
    variables.wsrep_on === "ON" && variables.wsrep_provider !== "none",
    "wsrep_on must be OFF: Galera and Percona XtraDB Cluster can lose acknowledged events. Use one primary, with replicas"
  ],
  [
    Boolean(variables.group_replication_group_name) && variables.group_replication_single_primary_mode === "OFF",
    "group_replication_single_primary_mode must be ON"
  ]
]

/** Unless `sql_mode` forbids it, a server that cannot make an InnoDB table makes one without transactions. */
const storageRules = (variables: Variables): Array<Rule> => [
  [variables.innodb_page_size === undefined, "InnoDB must be enabled"],
  [/innodb/i.test(variables.disabled_storage_engines ?? ""), "disabled_storage_engines must not have InnoDB"],
  [!/^(innodb)?$/i.test(variables.enforce_storage_engine ?? ""), "enforce_storage_engine must be InnoDB, or not set"],
  [Number(variables.innodb_page_size) < 2 ** 14, "innodb_page_size must be 16K or more"],
  [
    variables.innodb_flush_log_at_trx_commit === "0",
    "innodb_flush_log_at_trx_commit must not be 0, or a crash of the server loses acknowledged events. Set it to 1"
  ],
  [variables.log_bin === "ON" && variables.binlog_format === "STATEMENT", "binlog_format must be ROW or MIXED"]
]

const sessionRules = (variables: Variables): Array<Rule> => [
  [variables.autocommit === "OFF", "autocommit must be ON"],
  [/^(CHAIN|RELEASE)$/.test(variables.completion_type ?? ""), "completion_type must be NO_CHAIN"],
  [
    (variables.transaction_isolation ?? variables.tx_isolation) === "READ-UNCOMMITTED",
    "the default isolation level (transaction_isolation) must not be READ UNCOMMITTED"
  ],
  [variables.unique_checks === "OFF", "unique_checks must be ON"],
  [variables.sql_safe_updates === "ON", "sql_safe_updates must be OFF"],
  [Number(variables.max_allowed_packet) < 2 ** 24, "max_allowed_packet must be 16M or more"],
  // The server sorts by only so many bytes of a key.
  [Number(variables.max_sort_length) < 1024, "max_sort_length must be 1024 or more"],
  ...["ORACLE", "EMPTY_STRING_IS_NULL"].map((mode): Rule => [
    (variables.sql_mode ?? "").includes(mode),
    `sql_mode must not have ${mode}`
  ]),
  // In these character sets, even digits are not ASCII.
  ...(["character_set_connection", "character_set_results"] as const).map((name): Rule => [
    /^(ucs2|utf16|utf32)/.test(variables[name] ?? ""),
    `${name} must not be ${variables[name]}`
  ])
]

/** Every reason to refuse the server. */
export const problemsOf = (variables: Variables): Array<string> =>
  broken([versionRule(variables), ...clusterRules(variables), ...storageRules(variables), ...sessionRules(variables)])

/** The settings under which a commit survives a crash of the server, but not one of its machine. */
export const unflushedOf = (variables: Variables): Array<string> =>
  broken([
    [variables.innodb_flush_log_at_trx_commit === "2", "innodb_flush_log_at_trx_commit = 2"],
    // After a crash, the server rolls back the latest commits if its binary log lacks them.
    [variables.log_bin === "ON" && variables.sync_binlog !== "1", `sync_binlog = ${variables.sync_binlog}`]
  ])
