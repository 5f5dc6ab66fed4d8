import { runService } from '#service';
import { NotificationsModule } from './notifications.module.js';

await runService('notifications', NotificationsModule, 3002);
