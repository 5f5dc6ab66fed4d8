import { Test } from '@nestjs/testing';
import { RABBIT_DRIVER } from 'nestjs-warren';
import { RabbitTestKit } from 'nestjs-warren/testing';
import type { Feature } from './feature.js';

export const testKit: Feature = {
  async boot(metadata) {
    const builder = Test.createTestingModule(metadata)
      .overrideProvider(RABBIT_DRIVER)
      .useValue(new RabbitTestKit());
    return (await builder.compile()).init();
  },
};
