import { runService } from '#service';
import { OrdersModule } from './orders.module.js';

await runService('orders', OrdersModule, 3000);
