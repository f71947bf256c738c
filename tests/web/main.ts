// Runs every browser test, in one process so that they share the browsers.
import assert from 'node:assert/strict';
import { after, afterEach, before, describe } from 'node:test';
import { closeBrowsers, closePages } from './members.js';
import { createNetwork, dropPackets, Process, removeBandwidthLimits } from './system.js';
import { defineApiTests } from './test_api.js';
import { defineExampleTests } from './test_examples.js';
import { defineHiddenTabTests } from './test_hidden_tabs.js';
import { defineSlowLinkTests } from './test_slow_links.js';
import { defineTransportTests } from './test_transports.js';

void describe('web', () => {
  before(() => createNetwork());
  afterEach(async () => {
    try {
      assert.deepEqual(await closePages(), []);
    } finally {
      // A remaining child process would keep Node from exiting.
      for (const child of Process.running) await child.stop();
      dropPackets(undefined);
      removeBandwidthLimits();
    }
  });
  after(closeBrowsers);

  defineTransportTests();
  defineSlowLinkTests();
  defineHiddenTabTests();
  defineApiTests();
  defineExampleTests();
});
