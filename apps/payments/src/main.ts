import { runService } from '#service';
import { PaymentsModule } from './payments.module.js';

await runService('payments', PaymentsModule, 3001);
