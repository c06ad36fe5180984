import { openEmbeddedLog } from '../log/embedded';
import { openKafkaLog } from '../log/kafka';
import type { Log } from '../log/log';
import type { AppConfig } from '../runtime/config/options';
import { embeddedLogDirectory } from '../state/files/state-directory';
import { quote } from '../support/errors';

export type LogOpener = (config: AppConfig) => Promise<Log>;

export function openLog(config: AppConfig): Promise<Log> {
  const { applicationId, brokers, logger, stateDir } = config;
  if (brokers) return openKafkaLog({ ...config, brokers });
  const directory = embeddedLogDirectory(stateDir);
  logger.info(`No brokers are set, so this app runs on the embedded log in ${quote(directory)}.`);
  return openEmbeddedLog({ directory, applicationId, logger });
}
